"""The errors and warnings that repscope raises on purpose."""

import difflib
import importlib.util
from collections.abc import Iterable


class UserError(ValueError):
    """A mistake in what was asked for. The message names the cause, and the fix if known."""


class DamagedError(UserError):
    """A stored file is not as it was written. The message names it."""


class MissingExtraError(UserError):
    """An optional dependency is not installed."""

    def __init__(self, what: str, extra: str, then: str = "") -> None:
        command = " && ".join(filter(None, [f'pip install ".[{extra}]"', then]))
        super().__init__(f"{what} needs the {extra} extra. In repscope's folder, run: {command}")


class RepscopeWarning(UserWarning):
    """Something that a user should put right, though the work can go on."""


class DivergedError(ArithmeticError):
    """A term of the loss stopped being finite."""


def require_extra(what: str, extra: str, *modules: str) -> None:
    """Refuse `what` unless these modules are installed."""
    if not all(map(importlib.util.find_spec, modules)):
        raise MissingExtraError(what, extra)


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a name that does not exist, with the nearest one that does."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(name, choices, n=1, cutoff=0.6)
    hint = f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(choices)}."
    return UserError(f"unknown {kind} {name}. {hint}")
