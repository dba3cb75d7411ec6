"""Makes, finds and removes the tensors that a sharded table consists of."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from scatterd._client import Client
from scatterd._errors import Error, invalid
from scatterd._layout import Layout, Record, read_record
from scatterd._parts import Shard, on_all


def connect(urls: Iterable[str | Client], options: dict[str, Any]) -> list[Shard]:
    if isinstance(urls, str):
        urls = urls.split(",")
    clients = [url if isinstance(url, Client) else Client(url, **options) for url in urls]
    if not clients:
        raise invalid("urls", "a sharded table needs at least one URL")
    instances = on_all(range(len(clients)), lambda at: clients[at]._transport.refresh())
    shards = [Shard(clients[at], instance) for at, instance in instances.items()]
    seen: dict[str, Shard] = {}
    for shard in shards:
        if (twin := seen.setdefault(shard.instance.id, shard)) is not shard:
            raise invalid("urls", f"{twin.client.url} and {shard.client.url} are the same daemon")
    return shards


def inspect(client: Client, name: str) -> Record:
    """The shard's record, checked against its rows."""
    record = read_record(client.tensor(name))
    place = f'"{name}" at {client.url}'
    if not record.complete:
        raise invalid("name", f"{place} is still being made or copied, or that was cut short")
    layout = record.layout
    rows = client.tensor(layout.rows_name)
    if (rows.dtype_name, rows.shape) != (layout.dtype_name, layout.shape_on(record.shard)):
        raise invalid("name", f"{place} has the rows {rows}, which do not fit its layout")
    return record


def find(shards: Sequence[Shard], name: str) -> tuple[Layout, list[Shard]]:
    """Puts the shards in the table's order. They must be all of its shards, and no others."""
    records = on_all(range(len(shards)), lambda at: inspect(shards[at].client, name))
    layout = records[0].layout
    for at, record in records.items():
        if record.layout != layout:
            urls = f"{shards[0].client.url} and {shards[at].client.url}"
            raise invalid("urls", f'{urls} have parts of different tables called "{name}"')
    numbers = sorted(record.shard for record in records.values())
    if numbers != list(range(layout.shards)):
        raise invalid("urls", f'"{name}" has {layout.shards} shards, but the URLs give {numbers}')
    return layout, [shards[at] for at in sorted(records, key=lambda at: records[at].shard)]


@contextmanager
def _unless_status(status: int) -> Iterator[None]:
    try:
        yield
    except Error as error:
        if error.status != status:
            raise


def _remove_from(client: Client, name: str, only: Layout | None) -> None:
    if only:
        client.delete(only.rows_name, missing_ok=True)
    with _unless_status(404):
        record = client.tensor(name)
        if not only:
            client.delete(read_record(record).layout.rows_name, missing_ok=True)
        if not only or record.metadata.get("id") == only.id:
            client.delete(name, if_match=record.etag)


def remove(shards: Sequence[Shard], name: str, only: Layout | None = None) -> None:
    """With `only`, leaves alone another table that has taken the name."""
    on_all(range(len(shards)), lambda at: _remove_from(shards[at].client, name, only))


@contextmanager
def making(
    shards: Sequence[Shard], layout: Layout, fill: complex, random: Mapping[str, Any] | None = None
) -> Iterator[None]:
    """The table can be opened once the block has ended. A failure removes it, where it can."""

    def mark(at: int, complete: bool) -> None:
        record = layout.record(at, complete)
        shards[at].client.fill(layout.name, 0, "uint8", metadata=record, overwrite=complete)

    def make_rows(at: int) -> None:
        own = None if random is None else {**random, "first_row": at, "row_step": len(shards)}
        shards[at].client.fill(
            layout.rows_name, layout.shape_on(at), layout.dtype, fill, random=own
        )

    if random is not None and {"first_row", "row_step"} & random.keys():
        raise invalid("random", "a sharded table sets first_row and row_step itself")
    everywhere = range(len(shards))
    try:
        mark(0, complete=False)  # first, so that only one of two racing creators goes on
        on_all(everywhere[1:], lambda at: mark(at, complete=False))
        on_all(everywhere, make_rows)
        yield
        on_all(everywhere, lambda at: mark(at, complete=True))
    except BaseException:
        with suppress(Error):
            remove(shards, layout.name, layout)
        raise


def ensure(shards: Sequence[Shard], layout: Layout) -> None:
    """Makes a table of zeros where the name is free.

    Callers with the same layout may race, or stop half-way, since each makes only what is missing.
    """

    def make(at: int) -> None:
        client, record = shards[at].client, layout.record(at, complete=True)
        with _unless_status(404):
            client.tensor(layout.name)
            return
        with _unless_status(412):
            client.fill(layout.rows_name, layout.shape_on(at), layout.dtype, overwrite=False)
        with _unless_status(412):
            client.fill(layout.name, 0, "uint8", metadata=record, overwrite=False)

    on_all(range(len(shards)), make)
