"""Data-parallel training of tables that all the ranks share.

At the end of a backward pass every rank gathers the tables' gradients from all, in the order of
the ranks. So they agree on the mean, and thus on its norm and on an overflow. One rank then steps.
"""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from scatterd._checkpoint import clients_of, stored_name
from scatterd._errors import Error
from scatterd.torch._checks import refusal
from scatterd.torch._gradient import Messages, gradient_of
from scatterd.torch._weight import TableWeight, dense_parameters

IGNORED = "_ddp_params_and_buffers_to_ignore"


def _identity(weight: TableWeight) -> tuple[str, ...]:
    """The same on every rank, by whatever URL it reaches the daemons."""
    instances = (client._transport.refresh() for client in clients_of(weight.table))
    return stored_name(weight.table), *(instance.store or instance.id for instance in instances)


def _names_of_tables(module: torch.nn.Module) -> list[str]:
    named = module.named_parameters(remove_duplicate=False)
    names = [name for name, weight in named if isinstance(weight, TableWeight)]
    return [*names, *(f".{name}" for name in names)]  # which is how torch spells the root's


def _notify(wrapper: Callable[[], Any], parameter: Tensor) -> None:
    if self := wrapper():
        self._has_accumulated(parameter)


class DistributedDataParallel(torch.nn.parallel.DistributedDataParallel):
    """torch's wrapper, for a model with tables. Every rank must name the same tables."""

    def __init__(self, module: torch.nn.Module, *args: Any, **options: Any) -> None:
        has_dense = any(each.requires_grad for each in dense_parameters(module))
        if has_dense:
            theirs = getattr(module, IGNORED, [])
            setattr(module, IGNORED, [*theirs, *_names_of_tables(module)])
            try:
                super().__init__(module, *args, **options)
            finally:
                setattr(module, IGNORED, theirs)
        else:  # which torch's wrapper refuses
            torch.nn.Module.__init__(self)
            self.module, self.require_backward_grad_sync = module, True
            self.process_group = options.get("process_group") or dist.group.WORLD
            self.require_forward_param_sync = True
            self.broadcast_buffers = options.get("broadcast_buffers", True)
            self._copy_from_first_rank([*dense_parameters(module), *module.buffers()])
        self._has_dense = has_dense
        self._weights = [each for each in module.parameters() if isinstance(each, TableWeight)]
        self._will_average = self._has_own_gradients = False
        self._averaged_pass: int | None = None
        if len(set(self._from_all(tuple(map(_identity, self._weights))))) > 1:
            raise refusal("module", "the ranks have different tables, but must share them")
        for stored in zip(*self._from_all([w.pretrained for w in self._weights]), strict=True):
            if len(set(stored) - {None}) > 1:
                way = "give all ranks the same weights, or store them from one"
                raise refusal(
                    "module", f"from_pretrained stored different rows on each rank: {way}"
                )
        self._watch_gradients()

    def __getstate__(self) -> Any:
        raise refusal("module", "this wrapper cannot be pickled or copied: save its state_dict()")

    def register_comm_hook(self, *_: Any, **__: Any) -> None:
        raise refusal("hook", "a communication hook would not reach the gradients of the tables")

    def _first_rank(self) -> int:
        return int(dist.get_global_rank(self.process_group, 0))

    def _copy_from_first_rank(self, tensors: list[Tensor]) -> None:
        for tensor in tensors:
            dist.broadcast(tensor.data, self._first_rank(), self.process_group)

    def _from_all(self, own: Any) -> list[Any]:
        gathered = [None] * dist.get_world_size(self.process_group)
        dist.all_gather_object(gathered, own, self.process_group)
        return gathered

    def _watch_gradients(self) -> None:
        """The dense ones too, since a rank whose batch uses no table must still take part."""
        for weight in self._weights:
            weight.ranks = weakref.ref(self)
        for parameter in self.module.parameters():
            learns = parameter.requires_grad
            if learns or (isinstance(parameter, TableWeight) and parameter.is_floating_point()):
                notify = partial(_notify, weakref.ref(self))
                hook = parameter.requires_grad_().register_post_accumulate_grad_hook(notify)
                weakref.finalize(self, hook.remove)
                parameter.requires_grad_(learns)

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        if torch.is_grad_enabled():
            self._will_average = self.require_backward_grad_sync and bool(self._weights)
        if self._has_dense:
            return super().forward(*inputs, **keywords)
        if self.broadcast_buffers and self.require_forward_param_sync:
            self._copy_from_first_rank(list(self.module.buffers()))
        self.require_forward_param_sync = torch.is_grad_enabled() and self._will_average
        return self.module(*inputs, **keywords)

    def join(self, *_: Any, **__: Any) -> Any:
        raise refusal("join", "ranks that share tables must all take the same number of steps")

    join_hook = join

    def _has_accumulated(self, parameter: Tensor) -> None:
        self._has_own_gradients |= isinstance(parameter, TableWeight)
        this_pass = torch._C._current_graph_task_id()
        if self._will_average and self._averaged_pass != this_pass:
            self._averaged_pass = this_pass
            torch.autograd.Variable._execution_engine.queue_callback(self._average)

    def _average(self) -> None:
        """It is right to repeat this, as each pass within a reentrant checkpoint does."""
        ranks = dist.get_world_size(self.process_group)
        sums = [None if each.grad is None else each.grad.summed() for each in self._weights]
        shares = self._from_all([own and (own.ids, own.rows / ranks) for own in sums])
        for weight, *given in zip(self._weights, *shares, strict=True):
            if parts := [Messages(*share) for share in given if share]:
                weight.grad = gradient_of(weight, parts)
        self._has_own_gradients = False
        self._will_average = torch._C._current_autograd_node() is not None

    def _step_once(self, step: Callable[[], object]) -> None:
        """No rank looks rows up meanwhile, and a failure is raised on all."""
        if self._has_own_gradients:
            cause = "the last backward pass was under no_sync(), or went around the wrapper"
            raise refusal("grad", f"the ranks have different gradients for their tables: {cause}")
        dist.barrier(self.process_group)
        outcome: list[Error | None] = [None]
        if dist.get_rank(self.process_group) == 0:
            try:
                step()
            except Error as error:
                outcome = [error]
        dist.broadcast_object_list(outcome, self._first_rank(), self.process_group)
        if outcome[0] is not None:
            raise outcome[0]
