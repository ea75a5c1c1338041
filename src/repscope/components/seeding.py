"""Independent random streams, each named and derived from a run's one seed."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager


def derive_seed(seed: int, *names: str | int) -> int:
    """A 63-bit seed for the stream called `names`, unrelated to any other stream of any seed."""
    digest = hashlib.sha256("/".join(map(str, (seed, *names))).encode()).digest()
    return int.from_bytes(digest[:8], "big") >> 1


@contextmanager
def seeded_torch(seed: int) -> Iterator[None]:
    """Seed PyTorch's global CPU stream inside the block, and put it back afterwards."""
    import torch

    with random_states_kept():
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def random_states_kept() -> Iterator[None]:
    """Put the global random states back after the block, as a user's code may draw from them."""
    import numpy as np
    import torch

    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)  # type: ignore[no-untyped-call]
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=gpus):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
