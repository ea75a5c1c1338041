"""Each public function has an example in its docstring, and the example holds."""

import doctest
import inspect

import numpy as np
import pytest
import torch

import repscope
from repscope import toolkit

PUBLIC = {name: getattr(each, name) for each in (repscope, toolkit) for name in each.__all__}
FUNCTIONS = [name for name, each in PUBLIC.items() if inspect.isfunction(each)]
IMPORTS = {"np": np, "torch": torch, "nn": torch.nn, "repscope": repscope, "toolkit": toolkit}


@pytest.mark.parametrize("name", [*FUNCTIONS, "Recurrent"])
def test_its_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, dict(IMPORTS), name, "", 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert (failed, tried > 0) == (0, True)
