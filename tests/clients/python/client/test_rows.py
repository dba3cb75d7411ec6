"""The row operators and the optimisers through the daemon. Core's tests have the exact bits."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from rig import assert_same, refused

import scatterd

X = np.arange(8, dtype=np.float32).reshape(4, 2)
WORDS, WIDTH = 200, 24


def test_look_ups(client):
    table = client.put("x", X)
    assert_same(client.index_select(table, [[1], [0]], 1), np.take(X, [[1], [0]], 1))
    for ids in (2, -1, [3, 0], [[1, -2]], np.array([], np.int64)):
        assert_same(table[ids], X[ids])
    for ids in ((1, 0), slice(1), [True, False, True, False], 4):
        with refused("index|row numbers", field="index"):
            table[ids]
    with pytest.raises(TypeError):
        list(table)


def test_messages(client):
    messages = {"src_index": [3, 1, 1], "weights": [1, 2, 0.5]}
    assert_same(
        client.index_reduce(X, [0, 0, 2], X, **messages),
        [[10, 14], [2, 3], [5, 6.5], [6, 7]],
        "float32",
    )
    assert_same(client.index_reduce(X[:2], [1, 1, 0, 1], X, "max", include_self=False), X[2:])
    assert_same(
        client.segment_reduce(X, [0, 2, 2, 3], **messages), [[10, 13], [0, 0], [1, 1.5]], "float32"
    )
    padded = client.segment_reduce(X, [0, 3, 4], "mean", src_index=[1, -1, 3, -1], bounds="skip")
    assert_same(padded, [[4, 5], [0, 0]], "float32")


def test_a_weight_for_each_head(client):
    messages = {"src_index": [3, 1], "weights": [[1, 0], [2, 10]]}
    assert_same(client.segment_reduce(X, [0, 2], **messages), [[10, 30]], "float32")
    assert_same(client.index_reduce(X[:1], [0, 0], X, **messages), [[10, 31]], "float32")
    keyed = client.fill("keyed", (0, 2), "float32", 1, keyed={})
    client.index_reduce(keyed, [-1, -1], X, inplace=True, **messages)
    assert_same(
        client.segment_reduce(keyed, [0, 1], src_index=[-1], weights=[[1, 2]]),
        [[11, 62]],
        "float32",
    )
    with refused("with dim 0", field="weights"):
        client.index_reduce(X, [0, 0], X, dim=1, weights=[[1, 2]] * 2)
    with refused("must be a vector", field="weights"):
        client.sparse_sgd(keyed, [0], X[:1], 1, weights=[[1, 2]])


def test_inputs_that_overlap_the_destination_are_read_as_they_were(client):
    table, turned = client.put("x", X), [1, 2, 3, 0]
    client.index_reduce(table, turned, table, src_index=[0, 1, 2, 3], inplace=True)
    summed = X + np.roll(X, 1, 0)
    assert_same(table.numpy(), summed)
    client.sparse_sgd(table, turned, table, 2)
    assert_same(table.numpy(), summed - 2 * np.roll(summed, 1, 0))


def test_a_repeated_call_follows_its_weights_and_indices(client):
    for name, value in {"to": [0, 0], "from": [1, 2], "w": np.ones(2, np.float32)}.items():
        client.put(name, value)
    with client.plan("IndexReduce", 0 * X[:1], "to", X, "from", "w", repeatable=True) as plan:
        assert plan.execute().tolist() == plan.execute().tolist() == [[6, 8]]
        client.write_rows("w", 1, [2])
        assert plan.execute().tolist() == [[10, 13]]
        client.write_rows("from", 0, [0])
        assert plan.execute().tolist() == [[8, 11]]


@pytest.mark.parametrize(
    ("offsets", "fields", "field", "message"),
    [
        ([0, 3, 2], {}, "offsets", r"offsets\[2\] is 2, but the one before it is 3"),
        ([0, 5], {}, "offsets", r"offsets\[1\] is 5, but it must be in \[0, 4\]"),
        ([-1, 2], {"bounds": "wrap"}, "offsets", r"offsets\[0\] is -1"),
        ([], {}, "offsets", "one element more"),
        ([0, 2], {"src_index": [0, 4]}, "src_index", r"src_index\[1\] is 4, but src has size 4"),
        ([0, 2], {"src_index": [[0, 1]]}, "src_index", "must be a vector"),
        ([0, 2], {"weights": [1, 2]}, "weights", "one element for each row of src"),
        ([0, 2], {"weights": np.ones(4)}, "weights", "dtype of src"),
        ([0, 2], {"weights": [[1, 2, 3]] * 4}, "weights", r"\[messages, heads\]"),
        ([0, 2], {"weights": [[1, 2]] * 3}, "weights", "one element for each row of src"),
    ],
)
def test_bad_segments_are_refused_by_name(client, offsets, fields, field, message):
    with refused(message, field=field, status=400):
        client.segment_reduce(X, offsets, **fields)


def test_scatter_points_to_index_reduce(client):
    with refused("use IndexReduce", field="index"):
        client.scatter(X, 0, [0, 1, 0, 1], X, "add")


def make_adam(client, table):
    client.put("table", table)
    state = {name: client.fill(name, table.shape, table.dtype).name for name in ("m", "v")}
    return state | {"step": client.fill("step", 1, "int64").name}


@pytest.mark.parametrize(
    ("change", "field", "message"),
    [
        ({"index": [0, 4]}, "index", r"index\[1\] is 4, but table has size 4"),
        ({"grad_index": [0, 2]}, "grad_index", r"grad_index\[1\] is 2, but grad has size 2"),
        ({"grad": X[:2, :1]}, "grad", "may differ only along dim 0"),
        ({"grad": np.ones((2, 2))}, "grad", "dtype of table"),
        ({"v": "narrow"}, "v", "the shape of table"),
        ({"m": "step"}, "m", "dtype int64"),
        ({"m": X}, "m", "must be a stored tensor"),
        ({"m": "table"}, "m", "overlaps another operand"),
        ({"v": "m"}, "m", "overlaps another operand"),
        ({"step": "spent"}, "step", "step is -1"),
        ({"lr": float("nan")}, "lr", "finite"),
        ({"lr": float("inf")}, "lr", "finite"),
        ({"lr": 1e39}, "lr", "finite"),
        ({"beta2": 1}, "beta2", r"in \[0, 1\)"),
        ({"eps": -1}, "eps", "0 or more"),
        ({"grad": np.float32([[1, 2], [np.nan, 4]])}, "grad", r"grad\[1\]\[0\] is nan"),
        ({"weights": np.float32([1, np.inf])}, "weights", r"weights\[1\] is inf"),
        ({"grad": np.float32([[1, 2], [3, 1e30]])}, "grad", "row 1 of table, or its state"),
        ({"inplace": False}, "inplace", "always updates table"),
    ],
)
def test_a_refused_step_changes_nothing(client, change, field, message):
    fields = make_adam(client, X) | {"index": [0, 1], "grad": X[:2], "lr": 0.1}
    client.fill("narrow", 4)
    client.put("spent", [-1])

    def everything():
        return [(client.tensor(t).etag, t.numpy().tobytes()) for t in client.tensors()]

    before = everything()
    with refused(message, field=field, status=400):
        client.sparse_adam("table", **(fields | change))
    assert everything() == before


def test_a_repeated_step_checks_each_new_gradient(client):
    table, grad = client.put("table", X), client.put("grad", np.ones((2, 2), np.float32))
    with client.plan("SparseSgd", table, [3, 0], grad, lr=1, repeatable=True) as plan:
        plan.execute()
        client.write_rows("grad", 1, [[1, np.inf]])
        with refused(r"grad\[1\]\[1\] is inf", field="grad", status=400):
            plan.execute()
        client.write_rows("grad", 1, [[1, 2]])
        plan.execute()
    assert_same(table.numpy(), X - np.float32([[2, 3], [0, 0], [0, 0], [2, 2]]))


def test_a_long_mean_does_not_stall(client):
    ones = client.fill("ones", 20_000_000, "float16", 1)
    assert client.segment_reduce(ones, [0, 20_000_000], "mean").tolist() == [1]


def test_a_step_answers_with_a_handle_and_counts_an_empty_call(client):
    state = make_adam(client, X)
    table = client.sparse_adam("table", [], X[:0], 0.1, **state)
    assert (table.name, table.etag) == ("table", client.tensor("table").etag)
    with client.plan("SparseAdam", table, [], X[:0], lr=0.1, **state) as plan:
        assert plan.execute().name == "table"
    assert_same(table.numpy(), X)
    assert client.get("step").tolist() == [2]


def test_row_wise_adagrad_on_a_half_table(client):
    table, state = client.fill("t", (2, 2), "float16", 1), client.fill("s", 2)
    client.sparse_adagrad(table, [1, 1], np.float32([[1, 3], [0, 4]]), 1.25, state=state)
    assert_same(state.numpy(), [0, 25], "float32")
    assert_same(table.numpy(), [[1, 1], [0.75, -0.75]], "float16")


@pytest.mark.filterwarnings("ignore:.*invariant checks")
@pytest.mark.parametrize("optimiser", ["SGD", "Adagrad", "SparseAdam"])
def test_a_trainer_matches_pytorch(client, rng, optimiser):
    torch = pytest.importorskip("torch")
    start, goal = rng.standard_normal((2, WORDS, WIDTH), np.float32)
    state = make_adam(client, start)
    op, fields = {
        "SGD": ("SparseSgd", {}),
        "Adagrad": ("SparseAdagrad", {"state": "v"}),
        "SparseAdam": ("SparseAdam", state),
    }[optimiser]
    module = torch.nn.Embedding.from_pretrained(torch.tensor(start), freeze=False, sparse=True)
    theirs = getattr(torch.optim, optimiser)(module.parameters(), lr=0.05)
    for ids in rng.integers(0, WORDS, (50, 64)):
        client.run(
            op, "table", ids, client.index_select("table", ids) - goal[ids], lr=0.05, **fields
        )
        theirs.zero_grad()
        (module(torch.tensor(ids)) - torch.tensor(goal[ids])).square().sum().div(2).backward()
        theirs.step()
    assert np.abs(client.get("table") - start).max() > 0.2
    np.testing.assert_allclose(client.get("table"), module.weight.detach(), rtol=0, atol=1e-5)


def test_eight_trainers_lose_no_step(client, rng):
    """All their steps are the same, so any order of them has one result."""
    start, grad = rng.standard_normal((2, WORDS, WIDTH), np.float32)
    ids = rng.integers(0, 10, WORDS)

    def outcome(trainers):
        state = make_adam(client, start)
        with ThreadPoolExecutor(trainers) as pool:
            list(
                pool.map(
                    lambda _: client.sparse_adam("table", ids, grad, 0.01, **state), range(400)
                )
            )
        assert client.get("step").tolist() == [400]
        return np.stack([client.get(name) for name in ("table", "m", "v")])

    assert_same(outcome(8), outcome(1))


def train(url, goal, state, seed):
    client = scatterd.Client(url)
    for ids in np.random.default_rng(seed).integers(0, WORDS, (100, 64)):
        client.sparse_adam(
            "table", ids, client.index_select("table", ids) - goal[ids], 0.05, **state
        )


def test_four_processes_train_one_durable_table(new_node, rng):
    node = new_node(durable=True, durability="sync")
    client = scatterd.Client(node.url)
    start, goal = rng.standard_normal((2, WORDS, WIDTH), np.float32)
    state = make_adam(client, start)
    with ProcessPoolExecutor(4, multiprocessing.get_context("fork")) as pool:
        list(pool.map(train, [node.url] * 4, [goal] * 4, [state] * 4, range(4)))
    trained = {name: client.get(name) for name in ("table", *state)}
    assert np.mean((trained["table"] - goal) ** 2) < np.mean((start - goal) ** 2) / 100
    assert trained["step"].tolist() == [400]

    node.restart()  # by a kill, and without a snapshot
    for name, array in trained.items():
        assert_same(client.get(name), array)
