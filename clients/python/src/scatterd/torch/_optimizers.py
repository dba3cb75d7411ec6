"""The optimisers of tables on daemons. Their state is in the tables' parts."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, TypeAlias

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from scatterd._checkpoint import clients_of, download, stored_name, upload
from scatterd._table_file import COUNTERS, Contents
from scatterd.torch._calls import Call, run_together
from scatterd.torch._checks import refusal
from scatterd.torch._gradient import TableGradient
from scatterd.torch._table_module import UPGRADE, contents_for
from scatterd.torch._weight import TableWeight, as_tensor

Group = dict[str, Any]
Modules: TypeAlias = torch.nn.Module | Iterable[torch.nn.Module | Group]

# Options of torch.optim that are refused unless they are 0 or False, and others of no effect here.
LACKING = (
    *("weight_decay", "momentum", "dampening", "nesterov", "lr_decay", "amsgrad"),
    *("initial_accumulator_value", "maximize", "differentiable"),
)
WITHOUT_EFFECT = ("foreach", "fused", "capturable")


def _check_group(group: Mapping[str, Any]) -> None:
    for name in filter(group.get, LACKING):
        lack = "the optimisers of tables on a daemon lack that option"
        raise refusal(name, f"{name} is {group[name]!r}, but {lack}")
    for name in "lr", "eps":
        if not group.get(name, 0) >= 0:
            raise refusal(name, f"{name} is {group[name]!r}, but must be 0 or more")


def _weights_in(given: Any) -> Iterator[TableWeight]:
    if isinstance(given, TableWeight):
        yield given
    elif isinstance(given, torch.nn.Module):
        yield from (each for each in given.parameters() if isinstance(each, TableWeight))
    elif isinstance(given, Iterable) and not isinstance(given, torch.Tensor | str | set):
        for each in given:
            yield from _weights_in(each)
    else:
        way = "give it a module or a list of them, and torch.optim dense_parameters(model)"
        kind = type(given).__name__
        raise refusal("modules", f"this optimiser steps only tables, and not a {kind}: {way}")


class TableOptimizer(torch.optim.Optimizer):
    OPERATOR: ClassVar[str]

    def __init__(self, modules: Modules | None, defaults: Group, options: Group) -> None:
        if modules is None or isinstance(modules, int | float):
            raise refusal("modules", f"an optimiser takes the model first, as {UPGRADE}")
        if unknown := options.keys() - {*LACKING, *WITHOUT_EFFECT}:
            raise TypeError(f"{type(self).__name__} takes no {min(unknown)}")
        _check_group(options)
        given = [modules] if isinstance(modules, torch.nn.Module | torch.Tensor) else list(modules)
        is_grouped = given and isinstance(given[0], dict)
        super().__init__(given if is_grouped else [{"params": given}], defaults)

    def _settings(self, group: Group) -> dict[str, Any]:
        """The operator's fields, besides `lr`."""
        return {}

    def _parts(self, group: Group) -> dict[str, str]:
        """The table's part for each name that torch.optim gives to its state."""
        return {}

    def _weights(self) -> Iterator[tuple[Group, TableWeight]]:
        return ((group, weight) for group in self.param_groups for weight in group["params"])

    def add_param_group(self, param_group: Group) -> None:
        """Its `params` are modules, or the `weight` of each."""
        weights = list(dict.fromkeys(_weights_in(param_group["params"])))
        if not weights:
            raise refusal("modules", "these modules have no table on a daemon")
        _check_group(self.defaults | param_group)
        seen: dict[tuple[str, str], TableWeight] = {}
        for weight in [*(weight for _, weight in self._weights()), *weights]:
            place = clients_of(weight._table)[0].url, stored_name(weight._table)
            if seen.setdefault(place, weight) is not weight:
                raise weight.untied()
        super().add_param_group(param_group | {"params": weights})

    def _calls(self, group: Group) -> Iterator[Call]:
        _check_group(group)
        settings = {"lr": float(group["lr"]), **self._settings(group)}
        for weight in group["params"]:
            if isinstance(grad := weight.grad, TableGradient):
                arrays = dict(
                    zip(("index", "grad", "grad_index", "weights"), grad.messages(), strict=True)
                )
                weight.table_to_write()
                yield Call(weight, self.OPERATOR, arrays, settings)
            elif grad is not None:
                raise weight.unsupported("a gradient that no backward pass made")

    @torch.compiler.disable
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Steps the tables that have a gradient. Those on one daemon all step, or none does."""
        with torch.enable_grad():
            loss = closure() if closure else None
        calls = [call for group in self.param_groups for call in self._calls(group)]
        wrappers = {call.weight.ranks() for call in calls}
        if len(wrappers) > 1:
            way = "give each its own optimiser"
            raise refusal("modules", f"not all are in one DistributedDataParallel: {way}")
        if wrapper := next(iter(wrappers), None):
            wrapper._step_once(partial(run_together, calls))
        else:
            run_together(calls)
        return loss

    def _saved_state(self, group: Group, weight: TableWeight) -> dict[str, Any]:
        parts = self._parts(group)
        contents = download(weight.table, parts.values()) if parts else {}
        if contents.keys() <= {"ids"}:
            return {}
        return {
            name: int(contents[part][0]) if part in COUNTERS else as_tensor(contents[part])
            for name, part in (parts | {"ids": "ids"}).items()
            if part in contents
        }

    def state_dict(self) -> dict[str, Any]:
        """Has a copy of each table's state, under torch.optim's names. A keyed table adds `ids`."""
        try:
            for group, weight in self._weights():
                if state := self._saved_state(group, weight):
                    self.state[weight] = state
            saved: dict[str, Any] = super().state_dict()
        finally:
            self.state.clear()
        return saved

    def _loaded_state(self, group: Group, weight: TableWeight, state: dict[str, Any]) -> Contents:
        parts = self._parts(group)
        if not state or not parts:
            return {"ids": np.empty(0, np.int64)} if weight.is_keyed else {}
        if missing := parts.keys() - state.keys():
            raise refusal(
                "state_dict", f"the state has no {min(missing)}: it is another optimiser's"
            )
        tensors = {part: state[name] for name, part in parts.items() if part not in COUNTERS}
        counters = {part: [int(state[name])] for name, part in parts.items() if part in COUNTERS}
        contents = contents_for(weight, tensors, state.get("ids"))
        return contents | {part: np.array(count, np.int64) for part, count in counters.items()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Replaces the tables' state. Nothing changes unless all of it fits."""
        groups = [self.defaults | group for group in state_dict["param_groups"]]
        if [len(g["params"]) for g in groups] != [len(g["params"]) for g in self.param_groups]:
            raise refusal("state_dict", "its param_groups differ in size from the optimiser's")
        loads = []
        for group, own in zip(groups, self.param_groups, strict=True):
            _check_group(group)
            for key, weight in zip(group["params"], own["params"], strict=True):
                contents = self._loaded_state(group, weight, state_dict["state"].get(key, {}))
                loads.append((weight.table_to_write(), contents, self._parts(group).values()))
        super().load_state_dict(state_dict | {"state": {}, "param_groups": groups})
        for table, contents, parts in loads:
            if parts:
                upload(table, contents, dropped=set(parts) - contents.keys())


class Sgd(TableOptimizer):
    """As `torch.optim.SGD`, for every table under a module or a list of them."""

    OPERATOR = "SparseSgd"

    def __init__(self, modules: Modules | None = None, lr: float = 1e-3, **options: Any) -> None:
        super().__init__(modules, {"lr": lr}, options)


class Adagrad(TableOptimizer):
    """As `torch.optim.Adagrad`. With `rowwise`, the state is one number a row. See `Sgd`."""

    OPERATOR = "SparseAdagrad"

    def __init__(
        self,
        modules: Modules | None = None,
        lr: float = 1e-2,
        *,
        eps: float = 1e-10,
        rowwise: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(modules, {"lr": lr, "eps": eps, "rowwise": rowwise}, options)

    def _settings(self, group: Group) -> dict[str, Any]:
        return {"eps": float(group["eps"]), "rowwise": bool(group["rowwise"])}

    def _parts(self, group: Group) -> dict[str, str]:
        return {"sum": "adagrad_rows" if group["rowwise"] else "adagrad"}


class Adam(TableOptimizer):
    """As `torch.optim.SparseAdam`. See `Sgd`."""

    OPERATOR = "SparseAdam"

    def __init__(
        self,
        modules: Modules | None = None,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        **options: Any,
    ) -> None:
        super().__init__(modules, {"lr": lr, "betas": betas, "eps": eps}, options)

    def _settings(self, group: Group) -> dict[str, Any]:
        first, second = map(float, group["betas"])
        return {"beta1": first, "beta2": second, "eps": float(group["eps"])}

    def _parts(self, group: Group) -> dict[str, str]:
        return {"step": "adam_step", "exp_avg": "adam_m", "exp_avg_sq": "adam_v"}


def _refuse_tables(optimizer: torch.optim.Optimizer, *_: object) -> None:
    if isinstance(optimizer, TableOptimizer):
        return
    for group in optimizer.param_groups:
        for weight in group["params"]:
            if isinstance(weight, TableWeight) and weight.requires_grad:
                raise weight.unsupported(f"the optimiser {type(optimizer).__name__}")


register_optimizer_step_pre_hook(_refuse_tables)
