"""The embedding modules, against torch.nn's with torch.optim's optimisers."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from rig import refused
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import scatterd
import scatterd.torch as st

ROWS, WIDTH = 12, 3
IDS, OFFSETS = torch.tensor([4, 1, 4, 7, 0, 11, 4]), torch.tensor([0, 3, 3, 5])
OPTIMIZERS = {
    "sgd": (st.Sgd(0.1), lambda weights: torch.optim.SGD(weights, 0.1)),
    "adagrad": (st.Adagrad(0.1, 1e-3), lambda weights: torch.optim.Adagrad(weights, 0.1, eps=1e-3)),
    "adam": (
        st.Adam(0.1, (0.8, 0.9)),
        lambda weights: torch.optim.SparseAdam(weights, 0.1, (0.8, 0.9)),
    ),
}

pytestmark = pytest.mark.filterwarnings("ignore:Sparse invariant checks")


@pytest.fixture
def start():
    torch.manual_seed(0)
    return torch.randn(ROWS, WIDTH)


@pytest.fixture(params=["stored", "sharded"])
def table(request, client, new_node, start):
    if request.param == "stored":
        return client.put("table", start)
    table = scatterd.ShardedTensor.create([new_node().url for _ in "ab"], "table", start.shape)
    table.write(0, start)
    return table


def contents(table):
    return torch.from_numpy(table.numpy())


def train_both(ours, theirs, optimizer, loss_of):
    for step in range(3):
        optimizer.zero_grad()
        losses = loss_of(ours, step), loss_of(theirs, step)
        assert_close(*losses)
        for loss in losses:
            loss.backward()
        optimizer.step()
        assert_close(contents(ours.table), theirs.weight.detach())


@pytest.mark.parametrize(("own", "make_theirs"), OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_a_module_that_is_used_twice_takes_one_step(table, start, own, make_theirs):
    def loss_of(module, step):
        return (module(IDS[step:]).sum(0) * module(IDS[:6].view(2, 3).int()).tanh_()).sum()

    theirs = torch.nn.Embedding.from_pretrained(start, freeze=False, sparse=True)
    train_both(st.Embedding(table, own), theirs, make_theirs(theirs.parameters()), loss_of)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_share_one_step(table, start, reentrant):
    def loss_of(module, step):
        hidden = torch.ones(WIDTH, requires_grad=True)
        for _ in range(2):
            hidden = checkpoint(lambda h: (h * module(IDS)).sin().sum(0), hidden, **options)
        return hidden.sum() + (module(IDS).square().sum() if step else 0)

    options = {"use_reentrant": reentrant}
    own, make_theirs = OPTIMIZERS["adam"]
    theirs = torch.nn.Embedding.from_pretrained(start, freeze=False, sparse=True)
    train_both(st.Embedding(table, own), theirs, make_theirs(theirs.parameters()), loss_of)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_gradient_of_zeros_that_has_no_memory(client, start, dtype):
    table = client.put("table", start.to(dtype))
    st.Embedding(table, st.Adam())(IDS).sgn().sum().backward()
    assert client.get("table:adam_step").tolist() == [1]
    assert torch.equal(st.Embedding(table)(torch.arange(ROWS)), start.to(dtype))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bags(table, start, mode):
    weights = torch.randn(len(IDS)) if mode == "sum" else None

    def loss_of(module, step):
        bags = module(IDS, OFFSETS, weights).square().sum()
        return bags + (module(IDS[1:].view(3, 2)).sin().sum() if step else 0)

    own, make_theirs = OPTIMIZERS["adagrad"]
    theirs = torch.nn.EmbeddingBag.from_pretrained(start, freeze=False, mode=mode)
    train_both(st.EmbeddingBag(table, mode, own), theirs, make_theirs(theirs.parameters()), loss_of)
    assert_close(st.EmbeddingBag(table, mode)(IDS, OFFSETS), theirs(IDS, OFFSETS))


def test_the_weights_of_a_bag_have_a_gradient(table, start):
    weights = torch.randn(len(IDS), requires_grad=True)
    theirs = torch.nn.EmbeddingBag.from_pretrained(start, mode="sum")
    modules = st.EmbeddingBag(table, "sum", st.Sgd(1)), theirs
    assert_close(*(torch.autograd.grad(m(IDS, OFFSETS, weights).sum(), weights) for m in modules))
    assert torch.equal(contents(table), start)  # since its gradient was not asked for


def test_nothing_is_learnt_without_an_optimizer_or_from_a_failed_pass(client, start):
    table = client.put("table", start)
    assert not st.Embedding(table)(IDS).requires_grad
    module = st.Embedding(table, st.Sgd(1))
    with torch.no_grad():
        assert not module(IDS).requires_grad
    failing = torch.ones(1, requires_grad=True) * 2
    failing.register_hook(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        (module(IDS) * failing).sum().backward()
    module.optimizer.lr = 0.5
    copy.deepcopy(module)(torch.tensor(2)).sum().backward()
    module(torch.tensor(2)).sum().backward()
    start[2] = start[2] - 0.5 - 0.5
    assert torch.equal(contents(table), start)


def test_trainers_that_start_together_share_one_state(client):
    table, trainers = client.fill("table", (ROWS, WIDTH)), 8
    together = threading.Barrier(trainers)

    def train(_):
        loss = st.Embedding(table, st.Adagrad(1, rowwise=True))(torch.tensor([5])).sum()
        together.wait()
        loss.backward()

    with ThreadPoolExecutor(trainers) as pool:
        list(pool.map(train, range(trainers)))
    assert client.get("table:adagrad_rows").tolist() == [0] * 5 + [trainers] + [0] * 6


def test_each_sharded_table_has_its_own_state(new_node):
    urls = [new_node().url for _ in "ab"]
    for name in "first", "second":
        table = scatterd.ShardedTensor.create(urls, name, (2, 1))
        st.Embedding(table, st.Adagrad(1))(torch.tensor([1])).sum().backward()
        assert table.numpy().tolist() == [[0], [-1]]  # a second step of one state would be shorter


@pytest.mark.parametrize("shards", [0, 2])
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_a_keyed_table_trains_as_a_dense_one(client, new_node, shards, mode):
    urls, keyed = [new_node().url for _ in range(shards)], {"keyed": {}}
    dense = client.fill("dense", (ROWS, WIDTH), "float32", 1)
    if shards:
        table = scatterd.ShardedTensor.create(urls, "keyed", (0, WIDTH), "float32", 1, **keyed)
    else:
        table = client.fill("keyed", (0, WIDTH), "float32", 1, **keyed)
    raw = torch.arange(ROWS) * -(2**59) - 1
    for _ in range(3):
        for each, ids in (dense, IDS), (table, raw[IDS]):
            st.EmbeddingBag(each, mode, st.Adam(0.1))(ids, OFFSETS).square().sum().backward()
    assert torch.equal(st.Embedding(table)(raw), contents(dense))


def test_the_state_grows_with_the_table_and_is_made_again(client):
    module = st.Embedding(client.fill("table", (1, 1)), st.Adagrad(1))
    module(torch.tensor([0])).sum().backward()
    client.resize("table", 3)
    module(torch.tensor([0, 2])).sum().backward()
    assert client.get("table:adagrad").tolist() == [[2], [0], [1]]
    client.delete("table:adagrad")
    module(torch.tensor([1])).sum().backward()
    assert client.get("table:adagrad").tolist() == [[0], [1], [0]]


def test_a_bfloat16_table(client):
    module = st.EmbeddingBag(
        client.fill("table", (ROWS, WIDTH), "bfloat16", 1), "mean", st.Adam(0.5)
    )
    bags = module(IDS, OFFSETS)
    assert bags.dtype == torch.bfloat16
    bags.sum().backward()
    assert client.tensor("table:adam_m").dtype == np.float32
    assert module(torch.tensor([[4], [5]]))[:, 0].tolist() == [0.5, 1]


@pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore:The .grad"
)
def test_a_compiled_model_trains_its_table(client):
    model = torch.nn.Sequential(
        st.Embedding(client.fill("table", (2, 1)), st.Sgd(1)), torch.nn.Tanh()
    )
    torch.compile(model, backend="aot_eager")(torch.tensor([1, 1])).sum().backward()
    assert client.get("table").tolist() == [[0], [-2]]


def test_refusals(table):
    bag = st.EmbeddingBag(table)
    for message, call in {
        "is -1": lambda: st.Embedding(table)(torch.tensor([-1])),
        "is 12": lambda: bag(torch.tensor([[12]])),
        "on meta": lambda: bag(IDS.to("meta"), OFFSETS),
        "matrix without offsets": lambda: bag(IDS),
        "must start at 0": lambda: bag(IDS, OFFSETS + 1),
        "never decrease": lambda: bag(IDS, torch.tensor([0, 5, 3])),
        'needs the mode "sum"': lambda: bag(IDS, OFFSETS, torch.ones(len(IDS))),
        "mode is 'min'": lambda: st.EmbeddingBag(table, "min"),
        "table is a str": lambda: st.Embedding("table"),
        "must be Sgd": lambda: st.Embedding(table, "sgd"),
    }.items():
        with refused(message):
            call()
