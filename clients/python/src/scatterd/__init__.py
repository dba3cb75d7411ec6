"""The client for scatterd. `Client` talks to one daemon, and `ShardedTensor` to many."""

from scatterd._client import Client
from scatterd._errors import Error, RestartError
from scatterd._handles import Executor, Stream, Tensor, View
from scatterd._parts import ShardError
from scatterd._sharded import ShardedTensor

__version__ = "0.1.0"
__all__ = [
    "Client",
    "Error",
    "Executor",
    "RestartError",
    "ShardError",
    "ShardedTensor",
    "Stream",
    "Tensor",
    "View",
]
