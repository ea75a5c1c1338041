"""Keeping MuJoCo quiet about Gymnasium's own models, which a user can do nothing about."""

from collections.abc import Iterator
from contextlib import contextmanager

import mujoco

from repscope.system.messages import logger


@contextmanager
def without_deprecation_notices() -> Iterator[None]:
    """MuJoCo would print one for each env, and write it to MUJOCO_LOG.TXT in the working folder."""

    def show(message: str) -> None:
        if "deprecated" not in message:
            logger.warning(message)

    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(show)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(handler)
