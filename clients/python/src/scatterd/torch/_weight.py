"""The parameter that stands for a table, so that autograd and optimisers have something to hold.

It has the table's shape and dtype but no memory, and its `grad` is a TableGradient. Every
operator on it raises, since one that seemed to work would leave the table out.
"""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from multiprocessing.reduction import ForkingPickler
from typing import Any, cast
from weakref import WeakValueDictionary, ref

import torch
from torch import Tensor

from scatterd._arrays import Array
from scatterd._checkpoint import Table, clients_of, refreshed, shards_of, stored_name
from scatterd._client import Client
from scatterd._errors import Error
from scatterd._sharded import ShardedTensor
from scatterd.torch._checks import refusal

FILLERS = {"zeros_like", "ones_like", "empty_like", "full_like"}


def as_tensor(array: Array) -> Tensor:
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


class TableWeight(torch.nn.Parameter):
    """A keyed table's has one row, and a dense one's has those that it had when this was made."""

    _table: Table
    _saved_etags: list[str] | None = None  # what an unpickled one must find, until it writes
    is_keyed: bool
    home: Hashable  # tables with the same one can share a batch
    pretrained: int | None = None  # the checksum of the rows that from_pretrained stored
    last_saved: tuple[list[str], dict[str, ref[Tensor]]] = [], {}  # the ETags, and each part
    successor: Callable[[], Any] = staticmethod(lambda: None)  # see weight_of
    ranks: Callable[[], Any] = staticmethod(lambda: None)  # gives its DistributedDataParallel

    @staticmethod
    def __new__(
        cls: Any, table: Table, shape: Sequence[int], is_keyed: bool, requires_grad: bool = False
    ) -> Any:
        dtype = getattr(torch, table.dtype.name)
        self = Tensor._make_wrapper_subclass(
            cls, shape, dtype=dtype, device="cpu", requires_grad=requires_grad
        )
        self._table, self.is_keyed = table, is_keyed
        self.home = None if isinstance(table, ShardedTensor) else _access(table)
        return self

    def __repr__(self) -> str:
        return f"TableWeight({self._table!r}, requires_grad={self.requires_grad})"

    @property
    def table(self) -> Table:
        if self._saved_etags and self._saved_etags != self.etags():
            cause = "has changed since its module was pickled, and a pickle holds no rows"
            raise self._refusal(f"{cause}: save the model's state_dict() instead")
        return self._table

    def etags(self) -> list[str]:
        return [shard.etag for shard in shards_of(self._table)]

    def table_to_write(self) -> Table:
        table, self._saved_etags = self.table, None
        return table

    def untied(self) -> Error:
        way = "tie them with `second.weight = first.weight`, or make both on one handle"
        return self._refusal(f"has two modules that are not tied: {way}")

    def _refusal(self, message: str) -> Error:
        return refusal("weight", f'the table "{self._table.name}" {message}')

    def unsupported(self, what: object) -> Error:
        return self._refusal(
            f"is on a daemon, so {what} cannot be applied to its parameter. Read it with "
            "state_dict() or to_torch(), set it with load_state_dict(), train it with an optimiser "
            "and DistributedDataParallel from scatterd.torch, and give all else "
            "scatterd.torch.dense_parameters(model)"
        )

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, _: Tensor) -> None:
        raise self.unsupported("assigning to .data")

    def __deepcopy__(self, memo: object) -> Any:
        raise self.unsupported("copy.deepcopy")

    def __reduce_ex__(self, protocol: object) -> Any:
        etags = self._saved_etags or self.etags()
        return _unpickled, (*self._without_token(), etags)

    def _without_token(self) -> tuple[Any, ...]:
        table, clients = self._table, [_Anonymous(client) for client in clients_of(self._table)]
        if isinstance(table, ShardedTensor):
            shards = zip(table._shards, cast(Any, clients), strict=True)
            table = ShardedTensor(table._layout, [replace(s, client=c) for s, c in shards])
        else:
            table = replace(table, client=cast(Any, clients[0]))
        return table, tuple(self.shape), self.is_keyed, self.requires_grad

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = op.overloadpacket.__name__
        leaves = torch.utils._pytree.tree_leaves((args, kwargs))
        self = next(leaf for leaf in leaves if isinstance(leaf, cls))
        if name in ("detach", "alias"):
            return cls(self._table, self.shape, self.is_keyed)
        if name in FILLERS:  # the state that another optimiser makes for a frozen table
            cell = torch.empty((), dtype=self.dtype, device="cpu")
            return op(cell, *args[1:], **kwargs or {}).expand(self.shape)
        raise self.unsupported(op)


class _Anonymous:
    """Is unpickled as a client of the same daemon, which takes its token from the environment."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Client, **self._client._transport.settings()), ()


def _unpickled(*arguments: Any) -> TableWeight:
    weight: TableWeight = TableWeight(*arguments[:-1])
    weight._saved_etags = arguments[-1]
    return weight


# What is sent to another process is shared with it, as torch.multiprocessing has it.
ForkingPickler.register(TableWeight, lambda weight: (TableWeight, weight._without_token()))


def _access(table: Table) -> Hashable:
    return tuple((client.url, *client._transport.headers.values()) for client in clients_of(table))


_in_use: WeakValueDictionary[Hashable, TableWeight] = WeakValueDictionary()


def _is_untouched(weight: TableWeight) -> bool:
    is_hooked = weight._backward_hooks or weight._post_accumulate_grad_hooks
    return weight.requires_grad and weight.grad is None and not is_hooked


def weight_of(table: Table) -> TableWeight:
    """The modules that one thread makes on one table get the same weight, and so are tied.

    A new handle may mean a new table under an old name. So it does not inherit a weight that is
    frozen or has a gradient, which a discarded model may have left behind. If that model turns out
    to be still learning, it raises.
    """
    now = refreshed(table)
    is_keyed = now.keyed is not None
    shape = (1, *now.shape[1:]) if is_keyed else now.shape
    if not shape or now.dtype != table.dtype:
        raise refusal("table", f"{now} needs an axis of rows, and the dtype that its handle has")
    key = threading.get_ident(), _access(table), stored_name(table), table.dtype, shape, is_keyed
    earlier = _in_use.get(key)
    if earlier is not None and (earlier._table is table or _is_untouched(earlier)):
        return earlier
    learns = "float" in table.dtype.name and table.dtype.itemsize > 1
    weight: TableWeight = TableWeight(table, shape, is_keyed, learns)
    _in_use[key] = weight
    if earlier is not None:
        earlier.successor = ref(weight)
    return weight


def dense_parameters(model: torch.nn.Module) -> list[Tensor]:
    """The model's parameters other than its tables, for an optimiser from torch.optim."""
    return [each for each in model.parameters() if not isinstance(each, TableWeight)]
