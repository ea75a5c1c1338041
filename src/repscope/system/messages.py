"""What repscope tells its user. All of it goes to standard error, so that results can be piped.

News of the work goes through `logging`, under the name "repscope". A fault that a user should put
right goes through `warnings`, which shows it once however often it is met.
"""

import logging
import re
import sys
import warnings

from repscope.errors import RepscopeWarning

_DECORATION = re.compile(r"\x1b\[\d+m(WARN: )?")
"""The colour codes and the prefix that Gymnasium puts around its warnings."""


class _StandardError(logging.Handler):
    """Looks the stream up for each message, since a progress bar or a notebook may replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


logger = logging.getLogger("repscope")
logger.addHandler(_StandardError())
logger.setLevel(logging.INFO)
logger.propagate = False


def warn(message: str) -> None:
    """Issue a `RepscopeWarning`."""
    warnings.warn(message, RepscopeWarning, stacklevel=2)


def show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """For `warnings.showwarning` on the command line, where a line of source would not help."""
    logger.warning(_DECORATION.sub("", str(message)))
