"""state_dict, load_state_dict and pickles."""

import io
import pickle
from itertools import pairwise
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from rig import refused
from torch.testing import assert_close
from twins import IDS, OPTIMIZERS, ROWS, WIDTH, assert_alike, ours_on, rows_of

import scatterd
import scatterd.torch as st

each_optimizer = pytest.mark.parametrize("optimizer", OPTIMIZERS)


def save(twin):
    file = io.BytesIO()
    torch.save([twin.model.state_dict(), twin.sparse.state_dict()], file)
    return file.getvalue()


def load(twin, saved, order=(0, 1)):
    states = torch.load(io.BytesIO(saved), weights_only=True)
    for at in order:
        (twin.model, twin.sparse)[at].load_state_dict(states[at])


@each_optimizer
@pytest.mark.parametrize(
    ("order", "before", "between"),
    [
        ((0, 1), [], [1, 2]),
        ((0, 1), [0], [1, 2]),
        ((1, 0), [0], [1, 2]),
        ((1,), [0], [1, 2]),
        ((0,), [0], [0]),  # no new ids, whose state a keyed table would drop with their rows
    ],
)
def test_going_back_to_a_checkpoint(new_twins, optimizer, order, before, between):
    def loop(twin):
        for batch in before:
            twin.train([batch])
        saved = save(twin)
        twin.sparse.param_groups[0]["lr"] = 0.01
        twin.train(between)
        load(twin, saved, order)
        return twin.train([3, 0])

    assert_alike(new_twins(optimizer), loop)


@each_optimizer
@pytest.mark.parametrize("kind", ["dense", "sharded"])
def test_torchs_checkpoints_load(new_twins, optimizer):
    ours, theirs = new_twins(optimizer)
    theirs.train(range(2))
    load(ours, save(theirs))
    assert_alike((ours, theirs), lambda twin: twin.train(range(2, 4)))
    assert_close(ours.model.state_dict(), theirs.model.state_dict())
    assert theirs.model.load_state_dict(ours.model.state_dict())


@each_optimizer
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_keyed_checkpoint_resumes_on_any_number_of_shards(client, shard_urls, optimizer, order):
    arguments, options = ((0, WIDTH), "float32", 0.5), {"keyed": {}, "overwrite": True}
    trainers = [
        ours_on(*(make(name, *arguments, **options) for name in names), optimizer)
        for names, make in [
            ("ab", client.fill),
            ("cd", lambda *a, **k: scatterd.ShardedTensor.create(shard_urls, *a, **k)),
            ("ef", client.fill),
        ]
    ]
    trainers[0].train([0])
    for before, after in pairwise(trainers):
        load(after, save(before), order)
        assert torch.equal(before.train([1, 2]), after.train([1, 2]))


@pytest.mark.parametrize("kind", ["keyed", "sharded keyed"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_eviction_admission_and_rounding_resume_with_the_same_bits(new_table, dtype):
    twin = ours_on(*(new_table(dtype, max_rows=10, admit=0.6) for _ in "ab"), "adam")
    twin.train(range(5))
    saved, losses = save(twin), twin.train(range(5, 20))
    load(twin, saved)
    assert torch.equal(twin.train(range(5, 20)), losses)


def test_a_state_dict_is_a_copy(table):
    module = st.Embedding(table)
    sparse, before = st.Adagrad(module, rowwise=True), rows_of(module)
    module(IDS).sum().backward()
    sparse.step()
    state, [sums] = module.state_dict(), sparse.state_dict()["state"].values()
    assert list(state) == ["weight", *["ids"] * (table.keyed is not None)]
    assert sums["sum"].shape == state["weight"].shape[:1] and sums["sum"].max() == 9
    assert_close(state["weight"], rows_of(module)[state.get("ids", slice(None))])
    state["weight"].zero_()
    assert_close(rows_of(module), before, atol=0.011, rtol=0)


def test_tied_modules_share_one_copy(table):
    bags = st.EmbeddingBagCollection({"a": table, "b": table})
    first, second = bags.state_dict(), bags.state_dict()
    assert first["a.weight"] is first["b.weight"] is not second["a.weight"]
    bags["a"](IDS[None]).sum().backward()
    st.Sgd(bags).step()
    bags.state_dict(destination=second, prefix="later.")
    assert not torch.equal(second["a.weight"], second["later.a.weight"])


@pytest.mark.parametrize("kind", ["keyed"])
def test_loading_a_keyed_tables_state_loses_no_step_of_another_trainer(table, client, monkeypatch):
    module = st.Embedding(table)
    module(IDS).sum().backward()
    (sparse := st.Adagrad(module, 0)).step()
    saved, before, send, steps = sparse.state_dict(), table[[99, 4]], client._send, []

    def interrupt(request):
        if request.method != "GET" and len(steps) < 4:
            steps.append(scatterd.Client(client.url).sparse_sgd(table, [99], [[1] * WIDTH], 1))
        return send(request)

    monkeypatch.setattr(client, "_send", interrupt)
    sparse.load_state_dict(saved)
    assert_close(before - table[[99, 4]], torch.tensor([[4.0], [0]]).expand(2, WIDTH).numpy())
    assert torch.equal(sparse.state_dict()["state"][0]["sum"][:5], saved["state"][0]["sum"])


def test_a_load_keeps_the_tables_notes_and_settings(client):
    options = {"keyed": {"max_rows": 5}, "metadata": {"owner": "ads"}}
    module = st.Embedding(client.fill("table", (0, 1), "float16", 7, **options))
    module.load_state_dict({"weight": torch.ones(2, 1), "ids": torch.tensor([-1, 3])})
    table = client.tensor("table")
    assert (table.metadata, table.keyed["max_rows"]) == ({"owner": "ads"}, 5)
    assert module(torch.tensor([-1, 0])).tolist() == [[1], [7]]


def test_a_checkpoint_that_does_not_fit_changes_nothing(table):
    module, ids = st.Embedding(table), torch.arange(ROWS)
    before, own = rows_of(module), {} if table.keyed is None else {"ids": ids}
    for message, state in {
        "size mismatch": {"weight": torch.ones(ROWS + 1, WIDTH)} | own,
        r"needs \[12, 3\]": {"weight": torch.ones(ROWS, 1)} | own,
        "ids beside the rows": {"weight": torch.ones(ROWS, WIDTH)} | ({} if own else {"ids": ids}),
    }.items():
        for strict in True, False:
            with pytest.raises(RuntimeError, match=message):
                module.load_state_dict(state, strict)
    assert module.load_state_dict({"other": ids}, False) == (["weight", *own], ["other"])
    if own:
        with refused("twice"):
            module.load_state_dict({"weight": torch.ones(ROWS, WIDTH), "ids": ids // 2})
    module(IDS).sum().backward()
    (other := st.Adagrad(module, 0)).step()
    with refused("another optimiser"):
        st.Adam(module).load_state_dict(other.state_dict())
    assert torch.equal(rows_of(module), before)


@pytest.mark.parametrize("is_sharded", [False, True])
def test_no_pickle_holds_the_token(new_node, tmp_path, monkeypatch, is_sharded):
    token = "not-for-the-checkpoint"
    (tmp_path / "token").write_text(token)
    url = new_node("--token-file", tmp_path / "token").url
    if is_sharded:
        table = scatterd.ShardedTensor.create([url], "table", (ROWS, WIDTH), token=token)
    else:
        table = scatterd.Client(url, token=token).fill("table", (ROWS, WIDTH))
    twin = ours_on(table, table)
    twin.train([0])
    whole, shared = (
        pickle.dumps((twin.model, twin.sparse)),
        bytes(ForkingPickler.dumps(twin.model.words)),
    )
    assert token.encode() not in whole + shared + save(twin)

    monkeypatch.setenv("SCATTERD_TOKEN", token)
    model, sparse = pickle.loads(whole)
    assert model.words.weight is model.tied.weight is sparse.param_groups[0]["params"][0]
    teacher = pickle.loads(whole)[0]
    teacher(0)
    for _ in range(2):
        model(0).backward()
        sparse.step()
    with refused("has changed since its module was pickled"):
        teacher(0)
    assert torch.equal(pickle.loads(shared)(IDS), model.words(IDS))
