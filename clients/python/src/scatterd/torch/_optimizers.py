"""The optimisers of a table on a daemon. Their state is in the table's parts."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from scatterd import _handles
from scatterd._sharded import ShardedTensor

Table = _handles.Tensor | ShardedTensor


def call(table: Table, method: str, *arguments: Any, **options: Any) -> Any:
    """A sharded table has the methods of `Client`, less their first operand."""
    if isinstance(table, ShardedTensor):
        return getattr(table, method)(*arguments, **options)
    return getattr(table.client, method)(table, *arguments, **options)


@dataclass
class Sgd:
    """As `torch.optim.SGD` without momentum. Fields may be changed between steps."""

    lr: float

    def _step(self, table: Table, ids: Tensor, grad: Tensor, **operands: Any) -> None:
        call(table, "sparse_sgd", ids, grad, self.lr, **operands)


@dataclass
class Adagrad:
    """As `torch.optim.Adagrad`. With `rowwise`, the state is one number a row."""

    lr: float
    eps: float = 1e-10
    rowwise: bool = False

    def _step(self, table: Table, ids: Tensor, grad: Tensor, **operands: Any) -> None:
        settings = {"eps": self.eps, "rowwise": self.rowwise}
        call(table, "sparse_adagrad", ids, grad, self.lr, **settings, **operands)


@dataclass
class Adam:
    """As `torch.optim.SparseAdam`."""

    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8

    def _step(self, table: Table, ids: Tensor, grad: Tensor, **operands: Any) -> None:
        numbers = {"beta1": self.betas[0], "beta2": self.betas[1], "eps": self.eps}
        call(table, "sparse_adam", ids, grad, self.lr, **numbers, **operands)


Optimizer = Sgd | Adagrad | Adam
