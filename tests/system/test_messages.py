import gymnasium
import pytest

from repscope.system.messages import show_warning


def test_gymnasiums_warning_is_shown_as_plain_text(capsys):
    with pytest.warns(UserWarning, match="old") as caught:
        gymnasium.logger.warn("The task is old.")
    show_warning(caught[0].message)
    assert capsys.readouterr().err == "warning: The task is old.\n"
