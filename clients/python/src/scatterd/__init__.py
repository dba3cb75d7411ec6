"""The client for scatterd. `Client` talks to one daemon, and `ShardedTensor` to many.

`scatterd.local` runs the operators in this process, and `scatterd.torch` adds gradients.
`scatterd.pyg` speeds up PyTorch Geometric.
"""

from importlib import import_module
from types import ModuleType

from scatterd._batch import Batch, Result
from scatterd._client import Client
from scatterd._daemon import serve
from scatterd._errors import Error, RestartError
from scatterd._handles import Executor, Stream, Tensor, View
from scatterd._parts import ShardError
from scatterd._sharded import ShardedTensor

__version__ = "0.3.0"
__all__ = [
    "Batch",
    "Client",
    "Error",
    "Executor",
    "RestartError",
    "Result",
    "ShardError",
    "ShardedTensor",
    "Stream",
    "Tensor",
    "View",
    "serve",
]


def __getattr__(name: str) -> ModuleType:
    """The modules that need other packages are imported on first use."""
    if name in ("local", "pyg", "torch"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
