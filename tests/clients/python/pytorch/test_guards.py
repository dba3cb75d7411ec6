"""What cannot give torch.nn's table raises, names the cause, and changes nothing."""

import copy

import pytest
import torch
from rig import refused
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from twins import IDS, OPTIMIZERS, ROWS, WIDTH

import scatterd.torch as st

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def update_by_hand(model):
    with torch.no_grad():
        for each in model.parameters():
            each -= 0.1 * each.grad


def step_after(change):
    def run(model):
        change(model.words.weight)
        st.Sgd(model).step()

    return run


def setting(owner, name, value):
    return lambda model: setattr(owner(model), name, value)


WORDS = {"module": lambda model: model.words, "weight": lambda model: model.words.weight}
MISUSES = {
    "deepcopy": ("copy.deepcopy", copy.deepcopy),
    "average": ("copy.deepcopy", torch.optim.swa_utils.AveragedModel),
    "cast": ("torch.float64", lambda model: model.double()),
    "move": ("on meta", lambda model: model.to("meta")),
    "initialise": ("normal_", lambda model: torch.nn.init.normal_(model.words.weight)),
    "initialise with a shortcut": ("daemon", lambda m: torch.nn.init.orthogonal_(m.words.weight)),
    "reset": ("reset_parameters", lambda model: model.words.reset_parameters()),
    "swap": (
        "taken the place",
        lambda m: torch.func.functional_call(m.words, {"weight": torch.ones(ROWS, WIDTH)}, IDS),
    ),
    "copy into": ("load_state_dict", lambda m: m.words.weight.data.copy_(torch.ones(WIDTH))),
    "assign": ("to .data", setting(WORDS["weight"], "data", torch.ones(ROWS, WIDTH))),
    "replace": ("replacing", setting(WORDS["module"], "weight", torch.nn.Parameter())),
    "penalise": ("pow", lambda model: sum(each.square().sum() for each in model.parameters())),
    "project": ("on a daemon", lambda model: torch.ones(WIDTH) @ model.words.weight.T),
    "flatten": ("on a daemon", lambda m: torch.nn.utils.parameters_to_vector(m.parameters())),
    "update": ("sub_", update_by_hand),
    "other optimiser": (
        r"Adam .* scatterd.torch.dense_parameters\(model\)",
        lambda model: torch.optim.Adam(model.parameters()).step(),
    ),
    "dense parameters": ("dense_parameters", lambda model: st.Sgd(model.parameters())),
    "no table": ("no table", lambda model: st.Sgd(model.top)),
    "mask": ("tensor of shape", lambda m: m.words.weight.grad.mul_(torch.ones(ROWS, 1))),
    "index": ("slice", lambda model: model.words.weight.grad[:4].zero_()),
    "mean": ("mean", lambda model: model.words.weight.grad.mean()),
    "by row": ("along an axis", lambda model: model.words.weight.grad.norm(dim=1)),
    "noise": ("randn_like", lambda model: torch.randn_like(model.words.weight.grad)),
    "count": ("not used", lambda model: model.words.weight.grad.isfinite().sum()),
    "shift": ("not used", step_after(lambda weight: weight.grad.add_(1))),
    "own gradient": (
        "no backward pass",
        step_after(lambda weight: setattr(weight, "grad", torch.ones(weight.shape))),
    ),
    "trace": ("traced or exported", lambda model: make_fx(lambda: model(0))()),
    "vmap": ("vmap", lambda model: torch.vmap(model.words)(IDS)),
    "func.grad": ("torch.func", lambda m: torch.func.grad(lambda x: x * m(0))(torch.ones(()))),
    "max_norm": ("max_norm", lambda model: st.Embedding(model.words.table, max_norm=1.0)),
    "later max_norm": ("max_norm", setting(WORDS["module"], "max_norm", 1.0)),
    "frequency": ("by_freq", lambda m: st.EmbeddingBag(m.words.table, scale_grad_by_freq=True)),
}


@pytest.mark.parametrize(("message", "misuse"), MISUSES.values(), ids=MISUSES)
def test_a_misuse_raises(new_twins, message, misuse):
    ours, _ = new_twins()
    before = ours.values()[:2]
    ours.model(0).backward()
    with refused(message):
        misuse(ours.model)
    assert_close(ours.values()[:2], before)


def test_what_changes_nothing_is_allowed(table):
    module = st.Embedding(table, sparse=True, max_norm=None)
    assert module.float().cpu().to("cpu", torch.float32).share_memory().eval() is module
    assert table.name in repr(module) and table.name in repr(module.weight)
    st.Sgd(module, weight_decay=0, momentum=0.0, foreach=True).step()


@pytest.mark.parametrize("strict", [False, True])
def test_a_table_is_never_exported_as_a_constant(client, strict):
    model = torch.nn.Sequential(st.Embedding(client.fill("table", (ROWS, WIDTH))))
    with pytest.raises(Exception, match=r"table|disable|skip"):
        torch.export.export(model, (IDS,), strict=strict)


def test_nor_traced(client):
    trace = getattr(torch.jit, "trace", None) or torch.jit._trace.trace
    module = st.Embedding(client.fill("table", (ROWS, WIDTH))).requires_grad_(False)
    with refused("table"):
        trace(lambda ids: module(ids), IDS)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_option_that_is_lacking_raises_wherever_it_is_set(client, name):
    module, kind = st.Embedding(client.fill("table", (ROWS, WIDTH))), OPTIMIZERS[name][0]
    sparse = kind(module)
    saved = sparse.state_dict()
    saved["param_groups"][0]["weight_decay"] = 0.1
    module(IDS).sum().backward()
    for call in (
        lambda: kind(module, weight_decay=0.1),
        lambda: kind([{"params": module, "weight_decay": 0.1}]),
        lambda: sparse.load_state_dict(saved),
        lambda: (sparse.param_groups[0].update(weight_decay=0.1), sparse.step()),
    ):
        with refused("weight_decay is 0.1"):
            call()
    with pytest.raises(TypeError, match="takes no decay"):
        kind(module, decay=1)
    assert not client.get("table").any()


def test_the_form_that_stepped_inside_backward_gives_the_upgrade_step(client):
    table = client.fill("table", (ROWS, WIDTH))
    for call in (
        lambda: st.Adagrad(0.3),
        lambda: st.Sgd(lr=0.3),
        st.Adam,
        lambda: st.Embedding(table, None),
        lambda: st.EmbeddingBag(table, "sum", optimizer=None),
        lambda: setattr(st.Embedding(table), "optimizer", None),
    ):
        with refused(r"sparse\.step\(\)"):
            call()
