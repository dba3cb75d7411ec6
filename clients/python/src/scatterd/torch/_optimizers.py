"""The optimisers of a table on a daemon, and the tensors that they keep beside it."""

from dataclasses import dataclass
from typing import Any, cast

from torch import Tensor

from scatterd import _handles
from scatterd._arrays import Shape
from scatterd._client import Client
from scatterd._errors import Error
from scatterd._messages import wide_dtype
from scatterd._sharded import ShardedTensor

Table = _handles.Tensor | ShardedTensor


def call(table: Table, method: str, *arguments: Any, **options: Any) -> Any:
    """A sharded table has the methods of `Client`, less their first operand."""
    if isinstance(table, ShardedTensor):
        return getattr(table, method)(*arguments, **options)
    return getattr(table.client, method)(table, *arguments, **options)


def _stored_state(client: Client, name: str, shape: Shape, dtype: str) -> _handles.Tensor:
    try:
        state = client.tensor(name)
    except Error as error:
        if error.status != 404:
            raise
        return client.fill(name, shape, dtype, overwrite=False)
    has_fallen_behind = state.shape[1:] == shape[1:] and state.shape < shape
    return client.resize(state, shape[0], if_match=state.etag) if has_fallen_behind else state


def _state(table: Table, suffix: str, shape: Shape, dtype: str | None = None) -> Table:
    """Opens a tensor that starts as zeros, and that gains rows of zeros if the table has grown."""
    name, dtype = f"{table.name}.{suffix}", dtype or wide_dtype(table.dtype).name
    if isinstance(table, ShardedTensor):
        return table.state(name, shape, dtype)
    client = cast(Client, table.client)
    try:
        return _stored_state(client, name, shape, dtype)
    except Error as error:
        if error.status != 412:
            raise
        return client.tensor(name)  # another trainer was faster


def as_it_is_now(table: Table) -> Table:
    return table if isinstance(table, ShardedTensor) else cast(Client, table.client).tensor(table)


@dataclass
class Sgd:
    """As `torch.optim.SGD` without momentum. Fields may be changed between steps."""

    lr: float

    def _open_state(self, table: Table) -> dict[str, Table]:
        return {}

    def _step(self, table: Table, ids: Tensor, grad: Tensor, **operands: Any) -> None:
        call(table, "sparse_sgd", ids, grad, self.lr, **operands)


@dataclass
class Adagrad:
    """As `torch.optim.Adagrad`. With `rowwise`, the state is one number a row."""

    lr: float
    eps: float = 1e-10
    rowwise: bool = False

    def _open_state(self, table: Table) -> dict[str, Table]:
        if self.rowwise:
            return {"state": _state(table, "adagrad_rows", table.shape[:1])}
        return {"state": _state(table, "adagrad", table.shape)}

    def _step(self, table: Table, ids: Tensor, grad: Tensor, **operands: Any) -> None:
        call(table, "sparse_adagrad", ids, grad, self.lr, eps=self.eps, **operands)


@dataclass
class Adam:
    """As `torch.optim.SparseAdam`."""

    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8

    def _open_state(self, table: Table) -> dict[str, Table]:
        counters = len(table.urls) if isinstance(table, ShardedTensor) else 1
        return {
            "m": _state(table, "adam_m", table.shape),
            "v": _state(table, "adam_v", table.shape),
            "step": _state(table, "adam_step", (counters,), "int64"),
        }

    def _step(self, table: Table, ids: Tensor, grad: Tensor, **operands: Any) -> None:
        numbers = {"beta1": self.betas[0], "beta2": self.betas[1], "eps": self.eps}
        call(table, "sparse_adam", ids, grad, self.lr, **numbers, **operands)


Optimizer = Sgd | Adagrad | Adam
