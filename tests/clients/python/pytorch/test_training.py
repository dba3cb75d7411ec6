"""Each test runs one loop on our modules and on torch.nn's, and expects the same tables."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from rig import refused
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.optim import lr_scheduler
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from twins import IDS, OPTIMIZERS, ROWS, WIDTH, assert_alike, ours_on, rows_of, theirs_like

import scatterd
import scatterd.torch as st

each_optimizer = pytest.mark.parametrize("optimizer", OPTIMIZERS)


@each_optimizer
def test_a_plain_loop(new_twins, optimizer):
    twins = new_twins(optimizer)
    before = twins[0].values()
    twins[0].model(0).backward()
    assert_close(twins[0].values(), before)
    assert_alike(twins, lambda twin: twin.train(range(4)))
    assert not any(map(torch.equal, twins[0].values(), before))


@pytest.mark.parametrize(
    "schedule",
    [
        lambda sparse: lr_scheduler.StepLR(sparse, 1, 0.3),
        lambda sparse: lr_scheduler.OneCycleLR(sparse, 0.2, 6),  # which also moves the betas
    ],
)
def test_a_scheduler(new_twins, schedule):
    def loop(twin):
        scheduler = schedule(twin.sparse)
        for batch in range(4):
            twin.train([batch])
            scheduler.step()
        return scheduler.get_last_lr()

    assert_alike(new_twins("adam"), loop)


@each_optimizer
@pytest.mark.parametrize("owner", ["model", "sparse"])
@pytest.mark.parametrize("to_none", [True, False])
def test_gradients_accumulate_until_they_are_zeroed(new_twins, optimizer, owner, to_none):
    def loop(twin):
        twin.model(9).backward()
        for batch in range(3):
            getattr(twin, owner).zero_grad(to_none)
            for part in range(batch):  # the first step has no gradient at all
                twin.model(batch + part).backward()
            twin.sparse.step()
        twin.sparse.step()

    assert_alike(new_twins(optimizer), loop)


def test_later_changes_to_the_ids_or_the_given_gradient_do_not_reach_the_step(new_twins):
    def loop(twin):
        ids, grad = IDS.clone(), torch.ones(len(IDS), WIDTH)
        for _ in range(2):
            twin.model.words(ids).backward(grad)
            ids.add_(1).remainder_(ROWS)
            grad *= 3
        twin.sparse.step()

    assert_alike(new_twins(), loop)


@pytest.mark.parametrize("foreach", [None, True])
@pytest.mark.parametrize("norm", [2, 1, 0.5, 0, math.inf, -math.inf])
def test_clipping_by_norm(new_twins, norm, foreach):
    def loop(twin):
        totals = []
        for batch in range(3):
            twin.model.zero_grad()
            for part in range(2):  # the second adds to a gradient that has been clipped
                twin.model(batch + part).backward()
                totals.append(clip_grad_norm_(twin.model.parameters(), 0.5, norm, True, foreach))
            twin.step()
        return totals

    assert_alike(new_twins("sgd"), loop)


def by_hand(model):
    grads = [each.grad for each in model.parameters()]
    total = sum((grad.detach() * grad).sum() + grad.data.abs().max() for grad in grads)
    for each in model.parameters():
        assert each.grad.isfinite().all()
        each.grad.data /= 2
        each.grad = 3 * each.grad.clone() / total.sqrt()


@pytest.mark.parametrize(
    "change",
    [
        lambda model: clip_grad_value_(model.parameters(), 0.3),
        lambda model: clip_grad_value_(model.parameters(), 0.3, foreach=True),
        by_hand,
    ],
)
def test_other_changes_to_the_gradients(new_twins, change):
    def loop(twin):
        for batch in range(3):
            twin.model.zero_grad()
            twin.model(batch).backward()
            change(twin.model)
            twin.step()

    assert_alike(new_twins("sgd"), loop)


def test_hooks_and_autograd_grad_see_the_gradient(new_twins):
    def loop(twin):
        twin.model.words.weight.register_hook(lambda grad: grad * 0.1)
        [grad] = torch.autograd.grad(twin.model(0), twin.model.bags.weight)
        twin.model(1).backward(inputs=[twin.model.words.weight])
        twin.step()
        return grad.norm()

    assert_alike(new_twins("sgd"), loop)


def test_a_gradient_as_a_dense_tensor(client):
    module = st.Embedding(client.fill("table", (3, 1)))
    module(torch.tensor([2, 0, 2])).sum().backward()
    assert module.weight.grad.to_dense().tolist() == [[1], [0], [2]]
    module(torch.tensor([1])).sum().backward()
    assert module.weight.grad.min() == 1  # since no row is left with 0


@each_optimizer
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_scaler_under_autocast_skips_the_steps_that_overflow(new_twins, optimizer, dtype):
    def loop(twin):
        scaler, scales = torch.amp.GradScaler("cpu", 2.0**8, growth_interval=2), []
        for batch in range(5):
            twin.model.zero_grad()
            with torch.autocast("cpu", dtype):
                loss = twin.model(batch) * (math.inf if batch == 2 else 1)
            scaler.scale(loss).backward()
            for each in twin.sparse, twin.dense:
                scaler.unscale_(each)
            if optimizer != "adam":
                clip_grad_norm_(twin.model.parameters(), 5)
            for each in twin.sparse, twin.dense:
                scaler.step(each)
            scaler.update()
            scales.append(scaler.get_scale())
        assert scales[2] < scales[1]
        return scales

    assert_alike(new_twins(optimizer), loop, rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_a_model_in_another_dtype(new_twins, dtype):
    def loop(twin):
        twin.model.to(getattr(torch, dtype))
        for batch in range(3):
            twin.model.zero_grad()
            twin.model(batch).backward()
            clip_grad_norm_(twin.model.parameters(), 8)
            twin.step()

    twins = new_twins("sgd", dtype)
    before = twins[0].values()[0]
    assert_alike(twins, loop, rtol=0.03, atol=0.01)
    assert (twins[0].values()[0] - before).abs().max() > 0.06


@pytest.mark.filterwarnings("ignore:Anomaly Detection")
def test_anomaly_detection(new_twins):
    with torch.autograd.detect_anomaly():
        assert_alike(new_twins(), lambda twin: twin.train(range(2)))


def test_freezing(new_twins):
    def loop(twin):
        twin.model.words.requires_grad_(False)
        assert not twin.model.tied(IDS[:, None]).requires_grad
        twin.train(range(2))
        with torch.no_grad():
            assert not twin.model.bags(IDS[:, None]).requires_grad
        with torch.inference_mode():
            twin.model(0)
        twin.model.words.requires_grad_()
        twin.model.bags.weight.requires_grad = False
        return twin.train(range(2))

    assert_alike(new_twins("adam"), loop)


def test_any_optimizer_may_hold_a_frozen_table(new_twins):
    def loop(twin):
        for module in twin.model.words, twin.model.bags:
            module.requires_grad_(False)
        twin.dense = torch.optim.Adagrad(twin.model.parameters(), 0.1, weight_decay=0.1)
        return twin.train(range(2))

    assert_alike(new_twins(), loop)


def test_groups_and_a_closure(new_twins):
    def loop(twin):
        words, bags = twin.model.words, twin.model.bags
        sparse = type(twin.sparse)([{"params": words.parameters(), "lr": 0.3}], lr=0.01)
        sparse.add_param_group({"params": [bags.weight]})

        def closure():
            loss = twin.model(0)
            loss.backward()
            return loss.detach()

        return sparse.step(closure)

    assert_alike(new_twins("sgd"), loop)


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpoints(new_twins, reentrant):
    def loop(twin):
        def block(hidden):
            return (hidden * twin.model.words(IDS)).sin().sum(0)

        hidden = torch.ones(WIDTH, requires_grad=True)
        for _ in range(2):
            hidden = checkpoint(block, hidden, use_reentrant=reentrant)
        (hidden.sum() + twin.model(0)).backward()
        twin.step()

    assert_alike(new_twins("adam"), loop)


@pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore:The .grad"
)
def test_a_compiled_model(client):
    ours = ours_on(*(client.put(name, torch.randn(ROWS, WIDTH)) for name in "ab"))
    theirs = theirs_like(ours)
    ours.model.compile(backend="aot_eager")
    assert_alike((ours, theirs), lambda twin: twin.train(range(2)))


def test_a_new_optimizer_goes_on_from_the_state_of_the_table(new_twins):
    def loop(twin):
        twin.train(range(2))
        if isinstance(twin.sparse, st.Adam):
            twin.sparse = st.Adam(twin.model, **twin.sparse.defaults)
        return twin.train(range(2, 4))

    assert_alike(new_twins("adam"), loop)


def test_all_tables_step_or_none_does(new_twins):
    ours, _ = new_twins()
    before = ours.values()
    (ours.model.words(IDS).sum() + math.nan * ours.model.bags(IDS[None]).sum()).backward()
    with refused("finite"):
        ours.sparse.step()
    assert_close(ours.values(), before)


def test_tables_on_several_daemons(client, new_node, shard_urls):
    tables = {
        "here": client.fill("table", (2, 1)),
        "there": scatterd.Client(new_node().url).fill("table", (2, 1)),
        "spread": scatterd.ShardedTensor.create(shard_urls, "spread", (2, 1), overwrite=True),
    }
    bags = st.EmbeddingBagCollection(tables, "sum")
    sum(bags(dict.fromkeys(tables, torch.tensor([[1, 1]]))).values()).backward()
    st.Sgd(bags, 1).step()
    assert [table.numpy().tolist() for table in tables.values()] == [[[0], [-2]]] * 3


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_gradient_of_zeros_that_has_no_memory(client, dtype):
    start = torch.randn(ROWS, WIDTH).to(dtype)
    module = st.Embedding(client.put("table", start))
    module(IDS).sgn().sum().backward()
    st.Adam(module).step()
    assert client.get("table:adam_step").tolist() == [1]
    assert torch.equal(rows_of(module), start)


def test_threads_that_make_their_own_modules_share_only_the_table(client):
    table, trainers = client.fill("table", (ROWS, WIDTH)), 8
    together = threading.Barrier(trainers)

    def train(_):
        module = st.Embedding(table)
        module(torch.tensor([5])).sum().backward()
        together.wait()
        st.Adagrad(module, 1, rowwise=True).step()

    with ThreadPoolExecutor(trainers) as pool:
        list(pool.map(train, range(trainers)))
    assert client.get("table:adagrad_rows").tolist() == [0] * 5 + [trainers] + [0] * 6


def test_handles_of_one_table_are_tied_but_a_used_weight_is_not_inherited(client):
    first = st.Embedding(client.fill("table", (ROWS, WIDTH)))
    assert st.EmbeddingBag(client.tensor("table")).weight is first.weight
    first(IDS).sum().backward()
    second = st.Embedding(client.fill("table", (ROWS, WIDTH)))
    assert second.weight.requires_grad and second.weight.grad is None
    for call in lambda: st.Sgd([first, second]), lambda: first(IDS):
        with refused("second.weight = first.weight"):
            call()
    first.weight = second.weight
    assert len(st.Sgd([first, second]).param_groups[0]["params"]) == 1


def test_the_state_grows_with_the_table(client):
    module = st.Embedding(client.fill("table", (1, 1)), bounds="wrap")
    sparse = st.Adagrad(module, 1)
    for ids in [0], [0, -1, 2]:
        sparse.zero_grad()
        module(torch.tensor(ids)).sum().backward()
        clip_grad_norm_(module.parameters(), 9)
        sparse.step()
        client.resize("table", 3)
    assert client.get("table:adagrad").tolist() == [[2], [0], [4]]
