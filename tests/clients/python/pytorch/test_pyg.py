"""Each accelerated layer of PyTorch Geometric against itself."""

import copy
import gc
import inspect
import itertools
import pickle

import pytest
import torch
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch_geometric import EdgeIndex, nn
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.utils import to_torch_csr_tensor

import scatterd.torch as st
from scatterd.pyg import accelerate

NODES, OTHERS, EDGES, WIDTH = 9, 7, 40, 6
FLOWS = ["source_to_target", "target_to_source"]
BOTH = [False, True]
ATTENTION = {
    "heads": [1, 3],
    "concat": BOTH,
    "add_self_loops": BOTH,
    "edge_dim": [None, 2],
    "dropout": [0, 0.5],
}
LAYERS = {
    nn.GCNConv: {
        "improved": BOTH,
        "cached": BOTH,
        "add_self_loops": [None, False],
        "normalize": BOTH,
    },
    nn.SAGEConv: {"aggr": ["mean", "sum"], "normalize": BOTH, "root_weight": BOTH, "project": BOTH},
    nn.GraphConv: {"aggr": ["add", "mean"], "bias": BOTH},
    nn.GINConv: {"train_eps": BOTH, "aggr": ["add", "mean"]},
    nn.GATConv: ATTENTION | {"residual": [True], "aggr": ["add", "mean"]},
    nn.GATv2Conv: ATTENTION | {"share_weights": BOTH},
    nn.SGConv: {"K": [1, 3], "cached": BOTH, "add_self_loops": BOTH},
    nn.APPNP: {"dropout": [0, 0.5], "cached": BOTH, "add_self_loops": BOTH, "normalize": [True]},
    nn.LGConv: {"normalize": BOTH},
}
BIPARTITE = [nn.SAGEConv, nn.GraphConv, nn.GINConv, nn.GATConv, nn.GATv2Conv]

each_layer = pytest.mark.parametrize("kind", LAYERS)
pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR", "ignore::DeprecationWarning")


def make(kind, **options):
    if kind is nn.GINConv:
        return kind(torch.nn.Linear(WIDTH, 4), **options)
    return kind(*{nn.APPNP: (2, 0.1), nn.LGConv: ()}.get(kind, (WIDTH, 4)), **options)


def every_choice(options):
    return [dict(zip(options, each, strict=True)) for each in itertools.product(*options.values())]


def random_edges(first=NODES, second=NODES, count=EDGES):
    """With repeats and self-loops, and a last node that has no edges."""
    return torch.stack([torch.randint(size - 1, (count,)) for size in (first, second)])


@pytest.fixture
def calls(monkeypatch):
    seen, run = [], st._ops.run
    monkeypatch.setattr(st._ops, "run", lambda op, *a, **k: (seen.append(op), run(op, *a, **k))[1])
    return seen


def outcome(layer, *arguments, **keywords):
    """The result and every gradient, or else the kind of error."""
    leaves = torch.utils._pytree.tree_leaves((arguments, keywords, list(layer.parameters())))
    learning = [each for each in leaves if getattr(each, "requires_grad", False)]
    torch.manual_seed(1)
    try:
        result = layer(*arguments, **keywords)
    except (IndexError, RuntimeError, ValueError, AssertionError) as error:
        return type(error)
    output = result[0] if isinstance(result, tuple) else result
    if not output.requires_grad:
        return result
    return result, torch.autograd.grad(output.float().sin().sum(), learning, allow_unused=True)


def assert_same(layers, *arguments, tolerance=1e-9, **keywords):
    ours, theirs = (outcome(layer, *arguments, **keywords) for layer in layers)
    if isinstance(theirs, type) or isinstance(ours, type):
        assert ours == theirs
        return False
    assert_close(ours, theirs, rtol=tolerance, atol=tolerance)
    return True


def twins(layer, dtype=torch.float64):
    return accelerate(copy.deepcopy(layer.to(dtype))), layer


def features(rows=NODES, width=WIDTH, dtype=torch.float64):
    return torch.randn(rows, width, dtype=dtype, requires_grad=True)


def edge_inputs(layer, dtype=torch.float64):
    """The sets of further arguments that it takes."""
    names, weights = inspect.signature(layer.forward).parameters, torch.rand(EDGES, dtype=dtype)
    if "edge_weight" in names:
        return [{}, {"edge_weight": weights}, {"edge_weight": weights.clone().requires_grad_()}]
    if getattr(layer, "edge_dim", None):
        return [
            {"edge_attr": features(EDGES, 2, dtype)},
            {"edge_attr": features(EDGES, 2, dtype).detach()},
        ]
    return [{}, {"return_attention_weights": True}] if "edge_attr" in names else [{}]


@each_layer
@pytest.mark.parametrize("flow", FLOWS)
def test_every_option(kind, flow, calls):
    for options in every_choice(LAYERS[kind]):
        layer = make(kind, flow=flow, **options)
        for more in edge_inputs(layer):
            layers, x, edges = twins(copy.deepcopy(layer)), features(), random_edges()
            calls.clear()
            assert assert_same(layers, x, edges, **more)
            assert "IndexReduce" in calls
            if not (options.get("cached") and more):  # whose graph is gone after one pass
                assert assert_same(layers, x, edges, **more)


@pytest.mark.parametrize("kind", BIPARTITE)
@pytest.mark.parametrize("flow", FLOWS)
def test_bipartite_graphs(kind, flow, calls):
    sizes = [None, (NODES, OTHERS), (NODES, OTHERS + 1)] if kind is not nn.GATv2Conv else [None]
    for loops, size, has_both in itertools.product(BOTH, sizes, BOTH):
        options = {"add_self_loops": loops, "heads": 2} if "heads" in LAYERS[kind] else {}
        layers = twins(make(kind, flow=flow, **options))
        x, more = (
            (features(), features(OTHERS) if has_both else None),
            {"size": size} if size else {},
        )
        edges = random_edges(OTHERS, OTHERS)
        calls.clear()
        works = assert_same(layers, x, edges, **more)
        assert not works or "IndexReduce" in calls
        assert works or not (has_both and size is None and flow == FLOWS[0])


@each_layer
@pytest.mark.parametrize("flow", FLOWS)
def test_other_forms_of_a_graph(kind, flow, calls):
    layers, edges = twins(make(kind, flow=flow)), random_edges()
    as_index = EdgeIndex(edges, sparse_size=(NODES, NODES))
    for graph in edges.T.contiguous().T, edges[:, :0], as_index, as_index.sort_by("row")[0]:
        calls.clear()
        assert assert_same(layers, features(), graph)
        assert "IndexReduce" in calls
    assert_same(layers, features(), as_index.sort_by("col")[0])
    assert_close(layers[0](x := features(), edges.int()), layers[1](x, edges))
    for graph in edges.short(), edges.float(), edges + 2, edges - 1, edges[:1]:
        assert_same(layers, features(), graph)
    assert_same(layers, torch.randn(2, NODES, WIDTH).double(), edges)
    calls.clear()
    assert_same(layers, features(), to_torch_csr_tensor(edges, size=NODES).double())
    assert not calls


@each_layer
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bits_and_autocast(kind, dtype, calls):
    layer, edges = make(kind), random_edges()
    for own in dtype, torch.float32:
        for more in edge_inputs(layer, own):
            layers, x = twins(copy.deepcopy(layer), own), features(dtype=own)
            calls.clear()
            with torch.autocast("cpu", dtype, enabled=own != dtype):
                tolerance = 40 * torch.finfo(dtype).eps
                assert assert_same(layers, x, edges, **more, tolerance=tolerance)
            assert "IndexReduce" in calls


@pytest.mark.parametrize("aggr", ["max", "min", "lstm", "std", ["mean", "max"]])
def test_other_aggregations(aggr, calls):
    layers, x, edges = twins(make(nn.SAGEConv, aggr=aggr)), features(), random_edges()
    edges = edges[:, edges[1].argsort()]
    assert assert_same(layers, x.round().relu(), edges)  # whose maxima are tied
    assert not calls
    assert assert_same(layers, x.detach(), edges)
    assert bool(calls) == (aggr in ("max", "min"))


@each_layer
def test_a_graph_that_is_changed_in_place_is_never_served_from_a_cache(kind, calls):
    count = st._ops.LEAST_KEPT_EDGES
    layers, x, edges = twins(make(kind)), features(500), random_edges(500, 500, 2 * count)
    weights = torch.rand(2 * count).double()
    more = {"edge_weight": weights} if len(edge_inputs(layers[1])) == 3 else {}
    for change in (
        lambda: None,
        lambda: edges[0].copy_(edges[0].roll(1)),
        lambda: edges.data[1, -1:].fill_(499),
        lambda: edges.numpy()[0, :1].fill(499),
        lambda: weights.numpy()[:9].fill(7),
    ):
        change()
        for _ in range(st._ops.USES_BEFORE_KEEPING + 1):
            calls.clear()
            assert assert_same(layers, x, edges, **more)
        assert "SegmentReduce" in calls and "IndexReduce" not in calls


def test_what_a_user_is_given_is_not_the_cache():
    x, edges = features(), random_edges()
    attention, kept = twins(make(nn.GATConv)), twins(make(nn.GCNConv, cached=True))
    attention[0](x, edges, return_attention_weights=True)[1][0].zero_()
    kept[0](x, edges)
    kept[0]._cached_edge_index[1].zero_()
    assert assert_same(attention, x, edges) and assert_same(twins(make(nn.GCNConv)), x, edges)


def test_a_graph_from_inference_mode_is_not_used_for_training():
    layers, x, edges = twins(make(nn.GCNConv)), features(), random_edges()
    with torch.inference_mode():
        layers[0](x, edges)
    assert assert_same(layers, x, edges)


@each_layer
def test_the_cache_goes_with_its_graph(kind):
    entries, layer = st._graph_cache._entries, accelerate(make(kind))
    gc.collect()
    before = set(entries)
    edges = random_edges(count=2 * st._ops.LEAST_KEPT_EDGES)
    for _ in range(3):
        layer(features(dtype=torch.float32), edges).sum().backward()
    assert set(entries) - before
    del edges
    assert not set(entries) - before


def test_the_cache_goes_with_weights_that_change_in_each_step():
    layer, edges = accelerate(make(nn.GCNConv)), random_edges()
    before = set(st._graph_cache._entries)
    for _ in range(5):
        layer(features(dtype=torch.float32), edges, torch.rand(EDGES))
        assert set(st._graph_cache._entries) <= before


def test_subclasses_hooks_and_replaced_methods_run_as_before(calls):
    class Doubled(nn.GraphConv):
        def message(self, x_j, edge_weight):
            return 2 * x_j

    x, edges = features(), random_edges()
    assert assert_same(twins(Doubled(WIDTH, 4)), x, edges)
    for change in (
        lambda layer: layer.register_message_forward_hook(lambda _, inputs, result: -result),
        lambda layer: layer.aggr_module.register_forward_hook(lambda _, inputs, result: -result),
        lambda layer: setattr(layer, "message", lambda x_j: -x_j),
    ):
        layers = twins(make(nn.SAGEConv))
        for layer in layers:
            change(layer)
        assert assert_same(layers, x, edges)
    assert not calls


def test_a_method_that_is_replaced_in_the_class_runs_as_before(monkeypatch):
    layers = twins(make(nn.SAGEConv))
    monkeypatch.setattr(nn.SAGEConv, "message", lambda self, x_j: -x_j)
    assert assert_same(layers, features(), random_edges())
    monkeypatch.setattr(nn.conv.gat_conv, "softmax", lambda scores, *_: scores.sigmoid())
    assert assert_same(twins(make(nn.GATConv)), features(), random_edges())


@each_layer
@pytest.mark.parametrize("flow", FLOWS)
def test_the_general_propagate_that_serves_where_no_template_can_be_written(
    kind, flow, monkeypatch, calls
):
    layers = twins(make(kind, flow=flow))
    for name in "propagate", "edge_updater":
        monkeypatch.setattr(kind, name, getattr(nn.MessagePassing, name))
    assert assert_same(layers, features(), random_edges()) and "IndexReduce" in calls


def test_a_whole_model_can_be_copied_explained_and_differentiated_twice(calls):
    plain = nn.models.GAT(WIDTH, 8, 2, 3, heads=2).double()
    model, x, edges = accelerate(copy.deepcopy(plain)), features(), random_edges()
    assert accelerate(model) is model and repr(model) == repr(plain)
    assert_close(model.state_dict(), plain.state_dict())
    assert torch.autograd.gradgradcheck(lambda x: model(x, edges), x, fast_mode=True)
    masks = []
    for each in model, plain:
        torch.manual_seed(0)
        task = {"mode": "regression", "task_level": "node", "return_type": "raw"}
        explain = Explainer(each.float(), GNNExplainer(3), "model", task, edge_mask_type="object")
        masks.append(explain(x.detach().float(), edges).edge_mask)
        each.double()
    assert_close(*masks)
    for again in model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        calls.clear()
        assert assert_same((again, plain), x, edges) and calls


def test_a_shallow_copy_runs_as_itself():
    layers = [copy.copy(layer) for layer in twins(make(nn.GCNConv))]
    for layer in layers:
        layer.flow = FLOWS[1]
    assert assert_same(layers, features(), random_edges())


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_layer_can_be_scripted_exported_and_given_tangents():
    (ours, theirs), x, edges = twins(make(nn.GraphConv)), features(), random_edges()
    script = getattr(torch.jit._script, "script", None) or torch.jit._script._script_impl
    assert_close(script(ours)(x, edges), theirs(x, edges))
    assert_close(torch.export.export(ours, (x, edges)).module()(x, edges), theirs(x, edges))
    layers, weights = twins(make(nn.GCNConv)), torch.rand(EDGES).double()
    with forward_ad.dual_level():
        for _ in range(2):
            dual = forward_ad.make_dual(weights, torch.rand_like(weights))
            assert_close(*(forward_ad.unpack_dual(each(x, edges, dual)).tangent for each in layers))


def test_a_heterogeneous_model(calls):
    plain = nn.models.GraphSAGE(WIDTH, 8, 2).double()
    kinds = ["a", "b"], [("a", "to", "b"), ("b", "to", "a")]
    x = {"a": features(), "b": features(OTHERS)}
    edges = dict(zip(kinds[1], [own := random_edges(NODES, OTHERS), own.flip(0)], strict=True))
    for before in BOTH:
        models = []
        for speed_up in accelerate, lambda model: model:
            torch.manual_seed(0)
            given = copy.deepcopy(plain)
            made = nn.to_hetero(speed_up(given) if before else given, kinds)
            models.append(speed_up(made))
        calls.clear()
        assert_close(*(model(x, edges) for model in models))
        assert calls


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_compiled_or_transformed_model_runs_as_before():
    layers, x, edges = twins(make(nn.GCNConv)), features(), random_edges()
    compiled = torch.compile(layers[0], backend="aot_eager")
    assert assert_same((compiled, layers[1]), x, edges)
    assert_close(*(torch.func.jacfwd(layer)(x, edges) for layer in layers))


def test_an_edge_index_serves_as_an_index():
    x, edges = features(), random_edges()
    edges = edges[:, edges[1].argsort()]
    wrapped = EdgeIndex(edges, sparse_size=(NODES, NODES), sort_order="col")
    for function in (
        lambda index: st.propagate(x, index),
        lambda index: st.propagate(x, index, reduce="max"),
        lambda index: st.scatter_mean(x[index[0]], index[1], 0),
        lambda index: st.scatter_max(x[index[0]], index[1], 0)[0],
        lambda index: st.scatter_softmax(x[index[0]], index[1], 0),
        lambda index: st.segment_coo(x[index[0]], index[1]),
        lambda index: st.gather_coo(x, index[1]),
        lambda index: st.scatter(x[0, 0] * edges, index, 1),
    ):
        results = function(wrapped), function(edges)
        assert type(results[0]) is torch.Tensor
        assert_close(*((each, torch.autograd.grad(each.square().sum(), x)) for each in results))
