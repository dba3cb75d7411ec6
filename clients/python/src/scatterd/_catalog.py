"""Makes, finds, resizes and removes the tensors that a sharded table consists of."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from scatterd._client import Client
from scatterd._errors import Error, invalid
from scatterd._layout import Layout, Record, read_record
from scatterd._parts import Shard, on_all
from scatterd._reply import Json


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


def inspect(client: Client, name: str) -> tuple[Record, int]:
    """The shard's record, checked against its rows, and how many those are."""
    record = read_record(client.tensor(name))
    place = f'"{name}" at {client.url}'
    if not record.complete:
        raise invalid("name", f"{place} is still being made or copied, or that was cut short")
    layout = record.layout
    rows, shape = client.tensor(layout.rows_name), layout.shape_on(record.shard)
    if layout.keyed or record.resized:
        shape = (*rows.shape[:1], *shape[1:])
    is_keyed = rows.keyed is not None
    if (rows.dtype_name, rows.shape, is_keyed) != (layout.dtype_name, shape, bool(layout.keyed)):
        raise invalid("name", f"{place} has the rows {rows}, which do not fit its layout")
    return record, shape[0]


def find(shards: Sequence[Shard], name: str) -> tuple[Layout, list[Shard]]:
    """Puts the shards in the table's order. They must be all of its shards, and no others."""
    found = on_all(range(len(shards)), lambda at: inspect(shards[at].client, name))
    records = {at: record for at, (record, _) in found.items()}
    layout = records[0].layout
    for at, record in records.items():
        if record.layout.with_rows(0) != layout.with_rows(0):
            urls = f"{shards[0].client.url} and {shards[at].client.url}"
            raise invalid("urls", f'{urls} have parts of different tables called "{name}"')
    numbers = sorted(record.shard for record in records.values())
    if numbers != list(range(layout.shards)):
        raise invalid("urls", f'"{name}" has {layout.shards} shards, but the URLs give {numbers}')
    if not layout.keyed:
        # It ends at the first row that is missing, also if a resize was cut short.
        ends = (rows * layout.shards + record.shard for record, rows in found.values())
        layout = layout.with_rows(min(ends))
    return layout, [shards[at] for at in sorted(records, key=lambda at: records[at].shard)]


def _own_random(random: Mapping[str, Any] | None, layout: Layout, shard: int) -> Json | None:
    if random is not None and {"first_row", "row_step"} & random.keys():
        raise invalid("random", "a sharded table sets first_row and row_step itself")
    place = {} if layout.keyed else {"first_row": shard, "row_step": layout.shards}
    return None if random is None else {**random, **place}


def resize(
    shards: Sequence[Shard], layout: Layout, fill: complex, random: Mapping[str, Any] | None
) -> None:
    """Gives the table the size of `layout`. It can be opened, and resized again, at any point."""
    everywhere = range(len(shards))
    draws = [_own_random(random, layout, at) for at in everywhere]
    current, _ = find(shards, layout.name)
    if current.id != layout.id:
        raise invalid("name", f'"{layout.name}" has been replaced since it was opened')

    def mark(at: int) -> None:
        record = current.record(at, complete=True, resized=True)
        shards[at].client.fill(layout.name, 0, "uint8", metadata=record)

    def cut(at: int) -> None:
        """Also drops what an unfinished resize has left past the table's end."""
        rows = min(current.shape_on(at)[0], layout.shape_on(at)[0])
        shards[at].client.resize(layout.rows_name, rows, fill, random=draws[at])

    def extend(at: int) -> None:
        shards[at].client.resize(layout.rows_name, layout.shape_on(at)[0], fill, random=draws[at])

    for step in mark, cut, extend:
        on_all(everywhere, step)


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
        about = layout.rows_name, layout.shape_on(at), layout.dtype, fill
        shards[at].client.fill(*about, random=draws[at], keyed=layout.keyed_on_shard())

    everywhere = range(len(shards))
    draws = [_own_random(random, layout, at) for at in everywhere]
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
