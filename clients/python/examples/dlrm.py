"""Trains a DLRM with raw ids on two ranks, then resumes it from a checkpoint on a new daemon."""

import tempfile
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

import scatterd
from scatterd.torch import (
    Adagrad,
    DistributedDataParallel,
    EmbeddingBagCollection,
    dense_parameters,
)

RANKS, STEPS, SAVED_AT, BATCH, WIDTH, NUMBERS = 2, 120, 100, 256, 16, 4
TABLES = {"user": "users", "clicked": "items", "offered": "items"}  # of each feature


class Dlrm(nn.Module):  # type: ignore[misc]
    def __init__(self, client: scatterd.Client) -> None:
        super().__init__()
        tables = {feature: client.tensor(name) for feature, name in TABLES.items()}
        self.bags = EmbeddingBagCollection(tables, mode="mean")
        self.bottom = nn.Sequential(nn.Linear(NUMBERS, 32), nn.ReLU(), nn.Linear(32, WIDTH))
        self.top = nn.Sequential(nn.Linear((len(TABLES) + 1) ** 2, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, numbers: Tensor, features: dict[str, Tensor]) -> Tensor:
        vectors = torch.stack([self.bottom(numbers), *self.bags(features).values()], 1)
        return self.top((vectors @ vectors.mT).flatten(1)).squeeze(1)


def samples(seed: int) -> tuple[Tensor, dict[str, Tensor], Tensor]:
    """A user likes the items of one of four kinds. The ids are spread over all 64 bits."""
    torch.manual_seed(seed)
    user, offered = torch.randint(200, (2, BATCH, 1))
    ids = {
        "user": user,
        "clicked": 4 * torch.randint(50, (BATCH, 5)) + user % 4,
        "offered": offered,
    }
    features = {name: each * 0x2545F4914F6CDD1D for name, each in ids.items()}
    return torch.randn(BATCH, NUMBERS), features, (offered % 4 == user % 4).float().squeeze(1)


def train(rank: int, url: str, folder: Path, first_step: int) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    store = (folder / f"ranks{first_step}").as_uri()
    dist.init_process_group("gloo", store, rank=rank, world_size=RANKS)
    model = DistributedDataParallel(Dlrm(scatterd.Client(url)))
    optimizers = Adagrad(model, lr=0.1), torch.optim.Adam(dense_parameters(model), lr=0.02)
    schedulers = [torch.optim.lr_scheduler.CosineAnnealingLR(each, STEPS) for each in optimizers]
    saved: tuple[Any, ...] = model, *optimizers, *schedulers
    if first_step:
        for each, state in zip(saved, torch.load(folder / "checkpoint.pt"), strict=True):
            each.load_state_dict(state)

    for step in range(first_step, STEPS):
        if rank == 0 and step == SAVED_AT > first_step:
            torch.save([each.state_dict() for each in saved], folder / "checkpoint.pt")
        numbers, features, clicks = samples(step * RANKS + rank)
        model.zero_grad()
        loss = nn.functional.binary_cross_entropy_with_logits(model(numbers, features), clicks)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.25)
        for each in *optimizers, *schedulers:
            each.step()
        if rank == 0 and step in (0, SAVED_AT, STEPS - 1):
            print(f"step {step}: loss {loss.item():.9g}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for first_step in 0, SAVED_AT:
            with scatterd.serve() as client:
                for seed, name in enumerate(sorted(set(TABLES.values()))):
                    random = {"normal": (0, 0.1), "seed": seed}
                    client.fill(name, (0, WIDTH), random=random, keyed={"max_rows": 1_000_000})
                torch.multiprocessing.spawn(train, (client.url, Path(folder), first_step), RANKS)
