"""One of two ranks for test_distributed.py. Arguments: rank, a folder, and the daemons' URLs."""

import math
import pickle
import sys
from contextlib import nullcontext
from datetime import timedelta
from itertools import count
from pathlib import Path

import torch
import torch.distributed as dist
from rig import refused
from torch.nn.utils import clip_grad_norm_
from torch.utils.checkpoint import checkpoint
from twins import IDS, ROWS, WIDTH, assert_alike, ours_on, rows_of, theirs_like

import scatterd
import scatterd.torch as st

RANK, FOLDER, URLS = int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
numbers = count()


def shared_table(kind):
    name = f"ranks{next(numbers)}"
    options = {"random": {"normal": (0, 1), "seed": len(kind)}, "overwrite": True}
    options |= {"keyed": {}} if "keyed" in kind else {}
    shape = 0 if "keyed" in kind else ROWS, WIDTH
    if RANK == 0 and "sharded" in kind:
        scatterd.ShardedTensor.create(URLS, name, shape, **options)
    elif RANK == 0:
        scatterd.Client(URLS[0]).fill(name, shape, **options)
    dist.barrier()
    if "sharded" in kind:
        return scatterd.ShardedTensor.open(URLS, name)
    return scatterd.Client(URLS[0]).tensor(name)


def wrapped(model, **options):
    is_ours = any(isinstance(each, st.Embedding | st.EmbeddingBag) for each in model.modules())
    kind = st.DistributedDataParallel if is_ours else torch.nn.parallel.DistributedDataParallel
    return kind(model, **options)


def twins_on(kind):
    ours = ours_on(shared_table(kind), shared_table(kind))
    return ours, theirs_like(ours)


def clips_and_accumulates(twin):
    model, norms = wrapped(twin.model), []
    for batch in range(3):
        twin.model.zero_grad()
        for part in range(3):
            with model.no_sync() if part < batch else nullcontext():
                model(2 * (batch + part) + RANK).backward()
        norms.append(clip_grad_norm_(model.parameters(), 1))
        twin.step()
    return norms


def overflows_on_one_rank(twin):
    model, scaler = wrapped(twin.model), torch.amp.GradScaler("cpu")
    for batch in range(3):
        twin.model.zero_grad()
        scaler.scale(model(batch + RANK) * (math.inf if batch == RANK == 1 else 1)).backward()
        scaler.step(twin.sparse)
        scaler.step(twin.dense)
        scaler.update()
    return scaler.get_scale()


def has_tables_alone(twin):
    model = wrapped(
        torch.nn.Sequential(twin.model.words, torch.nn.BatchNorm1d(WIDTH, affine=False))
    )
    for batch in range(2):
        twin.sparse.zero_grad()
        with model.no_sync():
            model(IDS[RANK:]).sin().sum().backward()
        model(IDS[: 4 + batch + RANK]).sin().sum().backward()
        twin.sparse.step()
    return list(model.buffers())


def uses_no_table_on_one_rank(twin):
    whole = twin.model.forward
    twin.model.forward = lambda: whole(0) if RANK else twin.model.top(torch.ones(WIDTH)).sum()
    model = wrapped(twin.model, find_unused_parameters=True)
    model().backward()
    twin.step()


def recomputes(twin):
    def forward():
        start = torch.ones((), requires_grad=True)
        inner = checkpoint(
            lambda x: x * twin.model.bags(IDS[None]).sum(), start, use_reentrant=True
        )
        return inner * twin.model.top(twin.model.words(IDS[RANK:])).sum()

    twin.model.forward = forward
    model = wrapped(twin.model)
    model().backward()
    twin.step()


def resumes(twin):
    model = wrapped(twin.model)
    for batch in range(4):
        if batch == 1:
            saved = torch.utils._pytree.tree_map_only(
                torch.Tensor, torch.clone, (model.state_dict(), twin.sparse.state_dict())
            )
        if batch == 3:
            model.load_state_dict(saved[0])
            twin.sparse.load_state_dict(saved[1])
        twin.model.zero_grad()
        model(batch + RANK).backward()
        twin.step()


def check_refusals():
    module = st.Embedding(shared_table("dense"))
    before = rows_of(module)
    with refused("DistributedDataParallel from scatterd.torch"):
        torch.nn.parallel.DistributedDataParallel(module)
    with refused("different tables"):
        st.DistributedDataParallel(st.Embedding(scatterd.Client(URLS[RANK]).fill("own", (1, 1))))
    model, sparse = st.DistributedDataParallel(module), st.Sgd(module)
    with model.no_sync():
        model(IDS).sum().backward()
    with refused("no_sync"):
        sparse.step()
    (model(IDS).sum() * (math.nan if RANK else 1)).backward()
    with refused("finite"):
        sparse.step()
    weights = torch.full((1, 1), float(RANK))
    unequal = st.Embedding.from_pretrained(weights, scatterd.Client(URLS[0]), "unequal")
    for message, call in {
        "same number of steps": model.join,
        "cannot be pickled": lambda: pickle.dumps(model),
        "communication hook": lambda: model.register_comm_hook(None, print),
        "different rows on each rank": lambda: st.DistributedDataParallel(unequal),
    }.items():
        with refused(message):
            call()
    assert torch.equal(rows_of(module), before)


def main():
    torch.set_num_threads(1)
    options = {"timeout": timedelta(seconds=120), "world_size": 2, "rank": RANK}
    dist.init_process_group("gloo", f"file://{FOLDER}/store", **options)
    loops = clips_and_accumulates, overflows_on_one_rank, has_tables_alone
    for kind in "dense", "keyed", "sharded", "sharded keyed":
        for loop in *loops, uses_no_table_on_one_rank, recomputes, resumes:
            assert_alike(twins_on(kind), loop)
    runs = [twins_on("keyed")[0] for _ in range(2)]
    for twin in runs:
        clips_and_accumulates(twin)
    assert all(map(torch.equal, *(twin.values() for twin in runs)))
    check_refusals()
    dist.destroy_process_group()
    print("agreed")


main()
