"""Train pixel-based actor-critic agents, shape their representations, and measure them.

The public names are those in `__init__.pyi`. Each is imported when it is first used, so that
`import repscope` loads no PyTorch. Every other submodule is private, and may change.
"""

import lazy_loader

from repscope.version import VERSION

__version__ = VERSION
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
