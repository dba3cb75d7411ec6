"""Moves the state that version 0.2 kept beside a table into the table's parts.

Usage: move_state.py TABLE URL...   Stop the trainers first. After a failure, run it again.
"""

import sys

import scatterd

PARTS = "adagrad", "adagrad_rows", "adam_m", "adam_v", "adam_step"


def rows_of(tensor: scatterd.Tensor) -> str:
    """A shard's rows lie in a tensor that is named after the table's id."""
    is_sharded = "scatterd.layout" in tensor.metadata
    return f"{tensor.name}.{tensor.metadata['id']}" if is_sharded else tensor.name


def move_state(client: scatterd.Client, name: str) -> None:
    table = rows_of(client.tensor(name))
    beside = {tensor.name: tensor for tensor in client.tensors(f"{name}.")}
    for part in PARTS:
        if (state := beside.get(f"{name}.{part}")) is None:
            continue
        with client.batch() as batch:
            batch.rename(rows_of(state), f"{table}:{part}")
            if rows_of(state) != state.name:
                batch.delete(state)
        print(f"{client.url}: moved {state.name}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    for url in sys.argv[2:]:
        with scatterd.Client(url) as each:
            move_state(each, sys.argv[1])
