"""What the embedding modules share: their options, their ids, and their place in a state_dict."""

import operator
import weakref
import zlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from scatterd._arrays import Array, as_array, wire_bytes
from scatterd._checkpoint import Table, download, refreshed, upload
from scatterd._client import Client
from scatterd._errors import Error
from scatterd._layout import resolved
from scatterd._sharded import ShardedTensor
from scatterd._table_file import WHOLE, Contents
from scatterd.torch._checks import check_choice, check_integers, check_tensors, refusal
from scatterd.torch._weight import TableWeight, as_tensor, weight_of

M = TypeVar("M", bound="TableModule")

UPGRADE = (
    "a table no longer steps inside backward(): make its module without an optimiser, make "
    "`sparse = scatterd.torch.Adagrad(model, lr=...)`, and call `sparse.step()` and "
    "`sparse.zero_grad()` after backward(). Freeze a table with `requires_grad_(False)`"
)
LACKING = {"max_norm": None, "scale_grad_by_freq": False}  # and the value that turns each off
WITHOUT_EFFECT = {"norm_type", "sparse"}
BOOKKEEPING = ("writes", "last_write")  # on which a keyed table's eviction and admission depend


def contents_for(weight: TableWeight, tensors: dict[str, Any], ids: Any) -> Contents:
    """Checks the tensors of a checkpoint, each of which has a row for each of the table's."""
    if (ids is not None) != weight.is_keyed:
        rule = "is keyed, so it needs" if weight.is_keyed else "is dense, so it takes no"
        raise refusal("ids", f'the table "{weight.table.name}" {rule} ids beside the rows')
    contents: Contents = {} if ids is None else {"ids": ids_of(ids, "ids").reshape(-1)}
    rows = len(contents["ids"]) if contents else refreshed(weight.table).shape[0]
    for part, tensor in tensors.items():
        shape = [rows] if part == "adagrad_rows" else [rows, *weight.shape[1:]]
        if list(tensor.shape) != shape:
            sizes = f"the checkpoint has {list(tensor.shape)}, but the table needs {shape}"
            raise refusal("weight", f'size mismatch for "{weight.table.name}": {sizes}')
        dtype = torch.promote_types(weight.dtype, torch.float32) if part else weight.dtype
        contents[part] = as_array(tensor.detach().to("cpu", dtype), "weight")
    return contents


def ids_of(tensor: Tensor, name: str) -> Array:
    """A copy, as int64."""
    is_usual = type(tensor) is Tensor and tensor.dtype is torch.int64 and tensor.is_cpu
    if not is_usual or tensor.is_nested or tensor.layout is not torch.strided:
        check_tensors(**{name: tensor})
        check_integers(tensor, name)
        return np.array(as_array(tensor, name), order="C").astype(np.int64, copy=False)
    ids: Array = tensor.numpy().copy()
    return ids


def _downloaded(weight: TableWeight, destination: dict[str, Any]) -> dict[str, Tensor]:
    """Tied modules share one copy in a state_dict, if the table has not changed in between."""
    etags, (saved_etags, saved) = weight.etags(), weight.last_saved
    tensors = {part: reference() for part, reference in saved.items()}
    is_whole = etags == saved_etags and all(tensor is not None for tensor in tensors.values())
    if not (is_whole and any(each is tensors[WHOLE] for each in destination.values())):
        parts = (WHOLE, *BOOKKEEPING) if weight.is_keyed else (WHOLE,)
        tensors = {part: as_tensor(array) for part, array in download(weight.table, parts).items()}
        weight.last_saved = etags, {part: weakref.ref(each) for part, each in tensors.items()}
    return tensors


class TableModule(torch.nn.Module):
    def __init__(
        self, table: Table, padding_idx: int | None, bounds: str, options: dict[str, Any]
    ) -> None:
        super().__init__()
        if not isinstance(table, Table):
            kinds = "a scatterd.Tensor or a scatterd.ShardedTensor"
            raise refusal("table", f"table is a {type(table).__name__}, but must be {kinds}")
        if unknown := options.keys() - {*LACKING, *WITHOUT_EFFECT, "optimizer"}:
            raise TypeError(f"{type(self).__name__} takes no {min(unknown)}")
        for name, value in options.items():
            setattr(self, name, value)
        self.weight = weight_of(table)
        check_choice(
            bounds,
            ["strict", *([] if self.weight.is_keyed else ["skip", "wrap", "clip"])],
            "bounds",
        )
        self.bounds, self.padding_idx = bounds, padding_idx

    def _checked_padding(self, given: int | None) -> int | None:
        if given is None:
            return None
        padding, rows = operator.index(given), len(self.weight)
        if self.weight.is_keyed:
            return (padding + 2**63) % 2**64 - 2**63
        if not -rows <= padding < rows:
            raise refusal("padding_idx", f"padding_idx is {padding}, but the table has {rows} rows")
        return padding % rows

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "optimizer":
            raise refusal(name, UPGRADE)
        if name in LACKING and value != LACKING[name]:
            raise refusal(name, f"{name} is {value!r}, but a table on a daemon lacks that option")
        if name == "weight" and not isinstance(value, TableWeight):
            raise self.weight.unsupported("replacing it by another tensor")
        super().__setattr__(name, self._checked_padding(value) if name == "padding_idx" else value)

    def reset_parameters(self) -> None:
        raise self.weight.unsupported("reset_parameters")

    @classmethod
    def from_pretrained(
        cls: type[M],
        weights: Tensor,
        client: Client | Sequence[Client | str],
        name: str,
        freeze: bool = True,
        **options: Any,
    ) -> M:
        """Stores `weights` in place of any table called `name`. Several URLs give a sharded one."""
        table: Table
        if isinstance(client, Client):
            table = client.put(name, weights)
        else:
            table = ShardedTensor.create(client, name, weights.shape, weights.dtype, overwrite=True)
            table.write(0, weights)
        module = cls(table, **options)
        module.requires_grad_(not freeze)
        module.weight.pretrained = zlib.crc32(wire_bytes(as_array(weights, "weights")))
        return module

    @property
    def table(self) -> Table:
        weight: TableWeight = self.weight
        return weight.table

    @property
    def num_embeddings(self) -> int:
        return refreshed(self.table).shape[0]

    @property
    def embedding_dim(self) -> int:
        return int(self.weight.shape[1:].numel())

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.weight._table!r}{padding}"

    def _ids(self, input: Tensor) -> Array:
        """Unless bounds is strict, each is a row or SKIPPED, so that gradients add up by row."""
        ids = ids_of(input, "input")
        if self.bounds == "strict" or ids.size == 0:
            return ids
        rows = len(self.weight)
        if ids.max() >= rows or (self.bounds == "wrap" and ids.min() < 0):
            rows = self.num_embeddings  # since the table may have grown
        return resolved(ids, "input", self.bounds, rows)

    def _rows_for_torch(self) -> dict[str, Any]:
        if self.weight.is_keyed:
            raise refusal("table", f'"{self.table.name}" is keyed, which no torch.nn module is')
        rows, freeze = as_tensor(self.table.numpy()), not self.weight.requires_grad
        return {"embeddings": rows, "freeze": freeze, "padding_idx": self.padding_idx}

    def _apply(self: M, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> M:
        result = fn(torch.empty(0, dtype=self.weight.dtype, device="cpu"))
        if result.dtype != self.weight.dtype or not result.is_cpu:
            raise self.weight.unsupported(f"a change to {result.dtype} on {result.device}")
        return self

    # A keyed table's bookkeeping travels in the state_dict's metadata, which torch.save keeps.

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        tensors = dict(_downloaded(self.weight, destination))
        destination[f"{prefix}weight"] = tensors.pop(WHOLE)
        if self.weight.is_keyed:
            destination[f"{prefix}ids"] = tensors["ids"]
            getattr(destination, "_metadata", {}).get(prefix[:-1], {})["table"] = tensors

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        notes: dict[str, Any],
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        own = [f"{prefix}weight", *([f"{prefix}ids"] if self.weight.is_keyed else [])]
        for hook in self._load_state_dict_pre_hooks.values():
            hook(state_dict, prefix, notes, strict, missing, unexpected, errors)
        missing += [key for key in own if key not in state_dict]
        unexpected += [key for key in state_dict if key.startswith(prefix) and key not in own]
        if own[0] not in state_dict:
            return
        try:
            ids = state_dict.get(f"{prefix}ids")
            contents = contents_for(self.weight, {WHOLE: state_dict[own[0]]}, ids)
        except Error as error:
            errors.append(f"{own[0]}: {error}")
            return
        saved = notes.get("table")
        if saved and ids is not None and np.array_equal(saved["ids"].cpu(), contents["ids"]):
            contents |= {part: saved[part].cpu().numpy() for part in BOOKKEEPING}
        upload(self.weight.table_to_write(), contents)
