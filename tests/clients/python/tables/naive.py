"""A keyed table as a dict, written from docs/tables.md. A dense table does its arithmetic."""

import math
from fractions import Fraction

import numpy as np

from scatterd._arrays import dtype_of, wide_dtype

MASK = 2**64 - 1
STATES = {
    "sparse_sgd": {},
    "sparse_adagrad": {"state": "adagrad"},
    "rowwise": {"state": "adagrad_rows"},
    "sparse_adam": {"m": "adam_m", "v": "adam_v"},
}


def split_mix(seed, position):
    bits = (seed + (position + 1) * 0x9E3779B97F4A7C15) & MASK
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & MASK
    return bits ^ bits >> 31


def unsigned(ids):
    return [int(each) & MASK for each in np.asarray(ids).flat]


def same(left, right):
    left, right = np.asarray(left), np.asarray(right)
    assert (left.dtype, left.shape) == (right.dtype, right.shape)
    assert left.tobytes() == right.tobytes()


class NaiveTable:
    """Its initial values are uniform in [0, 1)."""

    def __init__(self, client, dtype, width, seed, max_rows=None, admit=1):
        self.client, self.dtype, self.width, self.seed = client, dtype_of(dtype), width, seed
        self.max_rows, self.admit = max_rows, admit
        self.rows, self.last_write, self.parts = {}, {}, {}
        self.writes = self.adam_step = self.inserted = self.evicted = 0

    def row(self, id):
        if id in self.rows:
            return self.rows[id]
        places = range(id * self.width, (id + 1) * self.width)
        draws = [split_mix(split_mix(self.seed, p >> 64), p & MASK) >> 12 for p in places]
        return np.array([self._rounded(draw) for draw in draws]).astype(self.dtype)

    def _rounded(self, draw):
        """Once, to nearest even, which NumPy's own conversion to bfloat16 is not."""
        digits, least = {"bfloat16": (8, -200), "float16": (11, -24), "float32": (24, -200)}.get(
            self.dtype.name, (53, -200)
        )
        unit = Fraction(2) ** max(draw.bit_length() - 52 - digits, least)
        return float(round(Fraction(draw, 2**52) / unit) * unit)

    def _dense(self, ids, counts):
        """A table of the ids that count, and each id's row in it or -1."""
        distinct = list(dict.fromkeys(id for id in ids if counts(id)))
        place = {id: at for at, id in enumerate(distinct)}
        rows = np.array([self.row(id) for id in distinct], self.dtype).reshape(-1, self.width)
        return distinct, rows, np.array([place.get(id, -1) for id in ids], np.int64)

    def _counts(self, missing, padding_id):
        padding = None if padding_id is None else padding_id & MASK
        return lambda id: id != padding and (missing != "skip" or id in self.rows)

    def contains(self, index):
        return np.array([id in self.rows for id in unsigned(index)], bool).reshape(index.shape)

    def index_select(self, index, missing="initial", padding_id=None):
        _, rows, places = self._dense(unsigned(index), self._counts(missing, padding_id))
        return self.client.index_select(rows, places.reshape(index.shape), bounds="skip")

    def segment_reduce(
        self, offsets, reduce, src_index, missing="initial", padding_id=None, **more
    ):
        _, rows, places = self._dense(unsigned(src_index), self._counts(missing, padding_id))
        options = {"src_index": places, "bounds": "skip", **more}
        return self.client.segment_reduce(rows, offsets, reduce, **options)

    def index_reduce(self, index, src, reduce, missing="initial", padding_id=None, **more):
        ids, rows, places = self._dense(unsigned(index), self._counts(missing, padding_id))
        self._write(ids, self.client.index_reduce(rows, places, src, reduce, bounds="skip", **more))

    def _is_admitted(self, id):
        return (split_mix(split_mix(1, self.writes), id) >> 11) / 2**53 < self.admit

    def step(self, kind, index, grad, lr, missing="initial", padding_id=None, **more):
        counts, client = self._counts(missing, padding_id), self.client
        ids, rows, places = self._dense(
            unsigned(index), lambda id: counts(id) and (id in self.rows or self._is_admitted(id))
        )
        states = {}
        for field, part in STATES[kind].items():
            zeros = np.zeros(() if kind == "rowwise" else self.width, wide_dtype(self.dtype))
            known = self.parts.setdefault(part, {})
            state = np.array([known.get(id, zeros) for id in ids], zeros.dtype)
            states[field] = client.put(f"naive.{field}", state.reshape(-1, *zeros.shape))
        if kind == "sparse_adam":
            more["step"] = client.put("naive.step", [self.adam_step], dtype="int64")
            self.adam_step += 1
        method = getattr(client, "sparse_adagrad" if kind == "rowwise" else kind)
        table = client.put("naive.table", rows)
        method(table, places, grad, lr, bounds="skip", writes=self.writes, **states, **more)
        for field, part in STATES[kind].items():
            self.parts[part].update(zip(ids, states[field].numpy(), strict=True))
        self._write(ids, table.numpy())

    def _write(self, ids, rows):
        self.writes += 1
        self.inserted += len(set(ids) - self.rows.keys())
        self.rows.update(zip(ids, rows, strict=True))
        self.last_write.update(dict.fromkeys(ids, self.writes))
        if self.max_rows and len(self.rows) > self.max_rows:
            keep = max(math.ceil(Fraction(9, 10) * self.max_rows), len(ids))
            victims = sorted(self.rows, key=lambda id: (self.last_write[id], id))[:-keep]
            self.evicted += len(victims)
            self.remove_rows(np.array(victims, np.uint64))

    def remove_rows(self, index=None, idle=None):
        if idle is not None:
            recent = range(self.writes - idle + 1, self.writes + 1)
            index = np.array(
                [id for id in self.rows if self.last_write[id] not in recent], np.uint64
            )
        for id in unsigned(index):
            for values in self.rows, self.last_write, *self.parts.values():
                values.pop(id, None)

    def check(self, ids, read):
        """`read` downloads a part of the real table, or with "" its rows, in the order of `ids`."""
        ids = unsigned(ids)
        assert sorted(ids) == sorted(self.rows)
        same(read(""), np.array([self.rows[id] for id in ids], self.dtype).reshape(-1, self.width))
        assert read(":last_write").tolist() == [self.last_write[id] for id in ids]
        for part, known in self.parts.items():
            state = read(f":{part}")
            zeros = np.zeros(state.shape[1:], wide_dtype(self.dtype))
            same(
                state,
                np.array([known.get(id, zeros) for id in ids], zeros.dtype).reshape(state.shape),
            )


class Stored:
    """A table on one daemon, with the methods of a sharded one."""

    def __init__(self, client, name):
        self.client, self.name = client, name

    def __getattr__(self, method):
        fixed = {"inplace": True} if method == "index_reduce" else {}
        call = getattr(self.client, method)
        return lambda *inputs, **options: call(self.name, *inputs, **options, **fixed)

    def read(self, part):
        return self.client.get(self.name + part)


AWKWARD = [0, 1, MASK, 2**63, 2**63 - 1, 2**32, *(top << 56 for top in range(1, 20))]


class History:
    """Seeded calls, each of which goes to the naive table and to any real ones."""

    def __init__(self, naive, seed, pool=160):
        self.naive, self.rng = naive, np.random.default_rng(seed)
        drawn = self.rng.integers(0, 2**64, pool, np.uint64)
        self.pool = self.rng.permutation(np.r_[np.array(AWKWARD, np.uint64), drawn])

    def _pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def _values(self, *shape):
        return self.rng.standard_normal(shape).astype(self.naive.dtype)

    def play(self, *tables):
        rng, naive, count = self.rng, self.naive, self._pick(0, 1, 5, 20, 20, 30)
        ids = self.pool[(len(self.pool) * rng.random(count) ** 2).astype(int)]
        ids = ids.view(self._pick(np.int64, np.uint64))
        options = {"missing": self._pick("initial", "initial", "initial", "skip")}
        options["padding_id"] = self._pick(None, None, int(self.pool[0]), -1)
        weights = self._pick(None, self._values(count))
        kind = self._pick(*STATES, *STATES, "index_reduce", "remove", "select", "bags")
        sources = self._pick(None, rng.integers(0, 3, count))
        values = self._values(count if sources is None else 3, naive.width)
        if kind in STATES:
            options |= {"grad_index": sources, "weights": weights}
            naive.step(kind, ids, values, 0.01, **options)
            options |= {"rowwise": True} if kind == "rowwise" else {}
            for table in tables:
                method = "sparse_adagrad" if kind == "rowwise" else kind
                getattr(table, method)(ids, values, 0.01, **options)
        elif kind == "index_reduce":
            reduce, options["include_self"] = self._pick("none", "add", "max", "mean"), count != 5
            for table in naive, *tables:
                table.index_reduce(ids, values, reduce, src_index=sources, **options)
        elif kind == "remove":
            chosen = self._pick({"index": ids[:7]}, {"idle": int(rng.integers(3, 30))})
            for table in naive, *tables:
                table.remove_rows(**chosen)
        elif kind == "select":
            ids = ids.reshape(-1, 5) if count > 1 else ids
            for table in tables:
                same(table.index_select(ids, **options), naive.index_select(ids, **options))
                same(table.contains(ids), naive.contains(ids))
        else:
            bags = np.sort(rng.integers(0, count + 1, 6)), self._pick("add", "mean", "max")
            options |= {"src_index": ids, "weights": weights}
            for table in tables:
                same(table.segment_reduce(*bags, **options), naive.segment_reduce(*bags, **options))
