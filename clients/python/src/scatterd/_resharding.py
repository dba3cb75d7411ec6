"""Copies a table that has parts to other shards. Each new shard is made whole, and imported."""

import json
from collections.abc import Iterator, Sequence

import numpy as np

from scatterd._arrays import Array
from scatterd._client import Client, meta_request
from scatterd._errors import Error
from scatterd._frame import json_bytes
from scatterd._handles import Tensor
from scatterd._layout import Layout
from scatterd._table_file import COUNTERS, WHOLE, WITH_ROWS, as_file, full_name


def find_parts(client: Client, layout: Layout, etag: str) -> dict[str, Tensor]:
    """Those that a shard has, and its rows."""
    found = {}
    for part in (*WITH_ROWS, *COUNTERS, "settings"):
        try:
            found[part] = client._handle(meta_request(full_name(layout.rows_name, part), etag))
        except Error as error:
            if error.status != 404 or part == WHOLE:
                raise
    return found


class Resharding:
    def __init__(
        self,
        sources: Sequence[tuple[Client, dict[str, Tensor]]],
        old: Layout,
        new: Layout,
        piece_rows: int,
    ) -> None:
        self._sources, self._old, self._new, self._piece_rows = sources, old, new, piece_rows

    def _pieces(self, source: int, part: str) -> Iterator[tuple[slice, Array]]:
        client, parts = self._sources[source]
        tensor = parts[part]
        for start in range(0, tensor.shape[0], self._piece_rows):
            stop = min(start + self._piece_rows, tensor.shape[0])
            yield slice(start, stop), client.read_rows(tensor, start, stop, if_match=tensor.etag)

    def _places(self, target: int) -> tuple[list[Array], int]:
        """For each source, the place of each of its rows on the target or -1, and their count."""
        places, count = [], 0
        for source, (client, parts) in enumerate(self._sources):
            if self._old.keyed:
                ids = client.get(parts["ids"], if_match=parts["ids"].etag)
                goes = self._new.owners(ids) == target
                own = count + np.cumsum(goes) - 1
            else:
                rows = source + np.arange(parts[WHOLE].shape[0]) * self._old.shards
                own, owners = np.divmod(rows, self._new.shards)
                goes = (owners == target) & (rows < self._old.shape[0])
            places.append(np.where(goes, own, -1))
            count += int(goes.sum())
        return places, count

    def make_shard(self, target: int, client: Client) -> int:
        """Gives the number of its rows. A source that lacks some state counts as having zeros."""
        places, count = self._places(target)
        arrays: dict[str, Array] = {}
        for source, (origin, parts) in enumerate(self._sources):
            for part in (part for part in WITH_ROWS if part in parts):
                if part not in arrays:
                    arrays[part] = np.zeros((count, *parts[part].shape[1:]), parts[part].dtype)
                for span, rows in self._pieces(source, part):
                    at = places[source][span]
                    arrays[part][at[at >= 0]] = rows[at >= 0]
            for part in (part for part in COUNTERS if part in parts):
                arrays[part] = np.maximum(arrays.get(part, 0), origin.get(parts[part]))
        if self._new.keyed:
            origin, parts = self._sources[0]
            settings = json.loads(origin.get(parts["settings"]).tobytes())
            text = json_bytes(settings | {"keyed": self._new.keyed_on_shard()})
            arrays["settings"] = np.frombuffer(text, np.uint8)
        client._load(as_file(self._new.rows_name, arrays))
        return count
