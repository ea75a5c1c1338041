"""Classes from users' own files, named as `losses.py:Mine` or `package.module:Mine`.

A reference is pinned when the user names it: `losses.py:Mine@1f3a…` ends in the start of the
SHA-256 of the file and of the user's own modules that it imports. The pin is part of the
experiment, so an edit to any of them makes another experiment. Only code that was pinned in this
process, or trusted from a run's copy, can be loaded.
"""

from repscope.user_code.loading import blamed, imports_of, load, load_module, load_subclass
from repscope.user_code.pins import is_pretrained, is_reference, is_trusted

__all__ = [
    "blamed",
    "imports_of",
    "is_pretrained",
    "is_reference",
    "is_trusted",
    "load",
    "load_module",
    "load_subclass",
]
