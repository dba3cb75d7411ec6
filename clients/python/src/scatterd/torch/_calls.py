"""Sends calls on tables together: in one batch for each daemon, and one for all sharded tables."""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from scatterd._arrays import Array
from scatterd._batch import Batch, Result
from scatterd._checkpoint import clients_of
from scatterd._handles import Tensor
from scatterd.torch._weight import TableWeight

TABLE_FIELDS = {"IndexSelect": "self", "SegmentReduce": "src"}  # and "table" for the optimisers
BY_POSITION = ("index", "grad", "offsets", "src_index")  # as a sharded table takes them


class Call(NamedTuple):
    weight: TableWeight
    op: str
    arrays: dict[str, Array | None]  # contiguous, and in the order of the operator's inputs
    settings: dict[str, Any]


def _add(batch: Batch, call: Call) -> Result[Any]:
    weight, op, arrays, settings = call
    table = weight.table
    if isinstance(table, Tensor):
        fields = {"op": op, TABLE_FIELDS.get(op, "table"): table.name, **settings}
        return batch._add_checked(fields, arrays, writes="table" in fields)
    inputs = [array for name, array in arrays.items() if name in BY_POSITION]
    named = {name: array for name, array in arrays.items() if name not in BY_POSITION}
    return batch.run(op, table, *inputs, **named, **settings)


def run_together(calls: Sequence[Call]) -> list[Any]:
    batches: dict[Hashable, Batch] = {}
    results = []
    with ExitStack() as stack:
        for call in calls:
            home = call.weight.home
            if home not in batches:
                batches[home] = stack.enter_context(clients_of(call.weight.table)[0].batch())
            results.append(_add(batches[home], call))
    return [result.value for result in results]
