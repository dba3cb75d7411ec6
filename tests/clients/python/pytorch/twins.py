"""One model twice: on our modules over a daemon's tables, and on torch.nn's."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.testing import assert_close

import scatterd.torch as st

ROWS, WIDTH = 12, 3
IDS, OFFSETS = torch.tensor([4, 1, 4, 7, 0, 11, 4]), torch.tensor([0, 3, 3, 5])
OPTIMIZERS = {
    "sgd": (st.Sgd, torch.optim.SGD, {}),
    "adagrad": (st.Adagrad, torch.optim.Adagrad, {"eps": 1e-3}),
    "adam": (st.Adam, torch.optim.SparseAdam, {"betas": (0.8, 0.9), "eps": 1e-3}),
}


def rows_of(module):
    """Those for the ids 0 to ROWS - 1, which a keyed table need not have yet."""
    if isinstance(module, st.Embedding | st.EmbeddingBag):
        return st._weight.as_tensor(module.table[torch.arange(ROWS)])
    return module.weight.detach()


class Model(torch.nn.Module):
    """`words` and `tied` share a table."""

    def __init__(self, words, tied, bags):
        super().__init__()
        self.words, self.tied, self.bags = words, tied, bags
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.top = torch.nn.Linear(WIDTH, 2, dtype=words.weight.dtype)

    def forward(self, batch):
        ids = (IDS + 5 * batch) % ROWS
        hidden = self.words(ids[:4]) * self.bags(ids, OFFSETS) + self.tied(ids[3:, None])
        return self.top(hidden).float().square().sum()


@dataclass
class Twin:
    model: Model
    sparse: Any
    dense: Any

    def step(self):
        self.sparse.step()
        self.dense.step()

    def train(self, batches):
        losses = []
        for batch in batches:
            self.model.zero_grad()
            losses.append(self.model(batch))
            losses[-1].backward()
            self.step()
        return torch.stack(losses).detach()

    def values(self):
        return [
            rows_of(self.model.words),
            rows_of(self.model.bags),
            self.model.top.weight.detach().clone(),
        ]


def ours_on(words, bags, optimizer="adagrad"):
    model = Model(st.Embedding(words), st.EmbeddingBag(words), st.EmbeddingBag(bags))
    kind, _, options = OPTIMIZERS[optimizer]
    dense = torch.optim.SGD(st.dense_parameters(model), 0.05)
    return Twin(model, kind(model, 0.05, **options), dense)


def theirs_like(ours, optimizer="adagrad"):
    """Only Adam's gradients are sparse, since torch can clip no others than dense ones."""
    options = {"freeze": False, "sparse": optimizer == "adam"}
    words = torch.nn.Embedding.from_pretrained(rows_of(ours.model.words), **options)
    tied, bags = (
        torch.nn.EmbeddingBag.from_pretrained(rows_of(ours.model.bags), **options) for _ in "ab"
    )
    tied.weight = words.weight
    model = Model(words, tied, bags)
    _, kind, options = OPTIMIZERS[optimizer]
    sparse = kind([words.weight, bags.weight], 0.05, **options)
    return Twin(model, sparse, torch.optim.SGD(model.top.parameters(), 0.05))


def assert_alike(twins, loop, **tolerances):
    """Runs the loop on each, and compares what it returns and what it has trained."""
    ours, theirs = ([loop(twin), *twin.values()] for twin in twins)
    assert_close(ours, theirs, **{"rtol": 1e-4, "atol": 1e-5} | tolerances)
