"""torch_scatter's functions and `propagate`, against plain loops and PyTorch's own functions."""

import math
from contextlib import suppress
from functools import partial

import pytest
import torch
from rig import refused
from torch.autograd import forward_ad, gradcheck, gradgradcheck

import scatterd
import scatterd.torch as st

LOOPS = {
    "sum": sum,
    "mul": math.prod,
    "mean": lambda values: sum(values) / max(len(values), 1),
    "min": partial(min, default=0),
    "max": partial(max, default=0),
}
SEGMENT_REDUCTIONS = ["sum", "mean", "min", "max"]
INDEX, INDPTR = torch.tensor([3, 0, 3, 1, 0, 3]), torch.tensor([0, 2, 2, 5, 6])
SORTED = torch.tensor([0, 0, 2, 2, 2, 3])
EDGES = torch.tensor([[0, 1, 2, 5, 5, 4, 0], [1, 1, 0, 2, 1, 4, 4]])
INF = math.inf


def doubles(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def by_loops(src, index, dim, size, reduce):
    """For an index of src's shape: the result, and the arguments of a minimum or maximum."""
    src, index = src.movedim(dim, -1), index.movedim(dim, -1)
    results, args = [], []
    for values, ids in zip(
        *(t.reshape(-1, t.shape[-1]).tolist() for t in (src, index)), strict=True
    ):
        for group in range(size):
            members = [at for at, own in enumerate(ids) if own == group]
            results.append(LOOPS[reduce]([values[at] for at in members]))
            args.append(next((at for at in members if values[at] == results[-1]), len(ids)))
    shaped = [torch.tensor(cells, dtype=torch.float64) for cells in (results, args)]
    return [t.view(*src.shape[:-1], size).movedim(-1, dim) for t in shaped]


def assert_close(actual, expected, **tolerances):
    torch.testing.assert_close(actual, torch.as_tensor(expected, dtype=actual.dtype), **tolerances)


@pytest.mark.parametrize("reduce", LOOPS)
@pytest.mark.parametrize(
    ("dim", "given", "lined"),
    [
        (0, (3,), (3, 1, 1)),
        (1, (5,), (1, 5, 1)),
        (-1, (4,), (1, 1, 4)),
        (1, (3, 5), (3, 5, 1)),
        (-2, (1, 5, 4), (1, 5, 4)),
        (1, (3, 1, 4), (3, 1, 4)),
        (2, (3, 5, 4), (3, 5, 4)),
    ],
)
def test_scatter_broadcasts_its_index(reduce, dim, given, lined):
    src = torch.randint(-2, 3, (4, 5, 3)).double().permute(2, 1, 0)  # with ties
    index = torch.randint(3, given)
    expected, args = by_loops(src, index.view(lined).expand_as(src), dim, 4, reduce)
    assert_close(st.scatter(src, index, dim, dim_size=4, reduce=reduce), expected)
    named = getattr(st, f"scatter_{reduce}")(src, index, dim, None, 4)
    if reduce in ("min", "max"):
        named, arg = named
        assert torch.equal(arg, args.long())
    assert_close(named, expected)
    assert st.scatter(src, index, dim, reduce=reduce).shape[dim] == index.max() + 1


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16, torch.float, torch.int, torch.long])
@pytest.mark.parametrize("reduce", SEGMENT_REDUCTIONS)
@pytest.mark.parametrize("batch", [(), (2,)])
def test_segments(dtype, reduce, batch):
    src, dim = torch.randint(-9, 9, (*batch, 6, 2)).to(dtype), len(batch)
    expected, args = by_loops(src, SORTED[:, None].expand_as(src), dim, 4, reduce)
    for form, index in ("coo", SORTED), ("csr", INDPTR):
        index = index.view(*[1] * dim, -1)
        assert_close(getattr(st, f"segment_{form}")(src, index, reduce=reduce), expected.to(dtype))
        named = getattr(st, f"segment_{reduce}_{form}")(src, index.expand(*batch, -1))
        if reduce in ("min", "max"):
            named, arg = named
            assert torch.equal(arg, args.long())
        assert named.dtype == dtype
        assert_close(named, expected.to(dtype))


def test_segments_that_differ_by_row_and_leave_positions_out():
    src, indptr = torch.tensor([[1.0, 2, 4, 8]] * 2), torch.tensor([[1, 2, 3], [0, 0, 4]])
    assert st.segment_csr(src, indptr).tolist() == [[2, 4], [0, 15]]
    assert st.segment_max_csr(src, indptr)[1].tolist() == [[1, 2], [4, 3]]
    assert st.gather_csr(src[:, :2], indptr).tolist() == [[0, 1, 2, 0], [2, 2, 2, 2]]
    out = torch.full((2, 4), 9.0)
    assert st.gather_csr(src[:, :2], indptr, out).tolist() == [[9, 1, 2, 9], [2, 2, 2, 2]]


def test_gathers():
    src, out = doubles(4, 3), doubles(6, 3)
    assert torch.equal(st.gather_csr(src, INDPTR), src[SORTED])
    assert st.gather_coo(src, SORTED, out) is out
    assert torch.equal(out, src[SORTED])


@pytest.mark.parametrize("with_grad", [False, True])
@pytest.mark.parametrize(
    ("reduce", "expected"),
    [
        ("sum", [6, 2, 4]),
        ("mul", [6, 2, 4]),
        ("mean", [3, 2, 4]),
        ("min", [1, 2, 2]),
        ("max", [3, 2, 2]),
    ],
)
def test_out_takes_part(reduce, expected, with_grad):
    src, out = torch.tensor([1.0, 2, 3], requires_grad=with_grad), torch.full((3,), 2.0)
    assert st.scatter(src, torch.tensor([0, 2, 0]), out=out, reduce=reduce) is out
    assert out.tolist() == expected


def test_the_argument_where_out_wins_or_a_nan_does():
    src, index = torch.tensor([1, 2, 3, 5, math.nan, 7]), torch.tensor([0, 1, 2, 3, 3, 3])
    found, arg = st.scatter_max(src, index, out=torch.full((5,), 2.0))
    assert_close(found, [2, 2, 3, math.nan, 2], equal_nan=True)
    assert arg.tolist() == [6, 6, 2, 4, 6]
    assert st.segment_max_csr(src[:2], torch.tensor([0, 2]), torch.tensor([9.0]))[0] == 2


def test_an_integer_mean_rounds_as_torch_scatter_does():
    src, index = torch.tensor([-1, -2]), torch.tensor([0, 0])
    assert (st.scatter_mean(src, index), st.segment_mean_coo(src, index)) == (-2, -1)


def test_a_16_bit_mean_of_many():
    src = torch.ones(70_000, dtype=torch.half, requires_grad=True)
    mean = st.scatter_mean(src, torch.zeros(70_000, dtype=torch.int32))
    mean.backward(torch.tensor([7000.0]))
    assert mean == 1
    assert_close(src.grad[:1], [0.1])


@pytest.mark.parametrize("reduce", SEGMENT_REDUCTIONS)
@pytest.mark.parametrize("shape", [(0,), (0, 0, 2), (0, 3)])
def test_no_positions_at_all(reduce, shape):
    x, none = torch.ones(shape, requires_grad=True), torch.zeros(0, dtype=torch.long)
    for result in (
        st.scatter(x, none, 0, reduce=reduce),
        st.segment_coo(x, none, reduce=reduce),
        st.segment_csr(x, none, reduce=reduce),
        st.gather_coo(x, none),
        st.gather_csr(x, none),
        st.scatter_softmax(x, none, 0),
        st.propagate(x, none.view(2, 0), x.new_ones(0, requires_grad=True), reduce),
    ):
        assert result.shape == shape
        result.sum().backward()
    assert torch.equal(
        st.scatter(x, none, 0, dim_size=2, reduce=reduce), torch.zeros(2, *shape[1:])
    )


def test_the_composite_functions():
    src = doubles(6, 2) * 500
    src[2, 0] = -INF
    softmax, log_softmax = st.scatter_softmax(src, INDEX, 0), st.scatter_log_softmax(src, INDEX, 0)
    logsumexp, finite = st.scatter_logsumexp(src, INDEX, 0), doubles(6, 2)
    for group in 0, 1, 3:
        own = group == INDEX
        assert_close(softmax[own], src[own].softmax(0))
        assert_close(log_softmax[own], src[own].log_softmax(0))
        assert_close(logsumexp[group], src[own].logsumexp(0))
        for unbiased in [False] + [True] * (group != 1):
            std = st.scatter_std(finite, INDEX, 0, unbiased=unbiased)
            assert_close(std[group], finite[own].std(0, unbiased), rtol=1e-6, atol=0)
    assert not logsumexp[2].any()
    assert not st.scatter_std(finite, INDEX, 0)[1:3].any()
    out = torch.tensor([1.0, -5, -INF])
    assert st.scatter_logsumexp(torch.tensor([1.0]), torch.tensor([0]), out=out) is out
    assert_close(out, [1 + math.log(2), -5, -INF])


@pytest.mark.parametrize("reduce", SEGMENT_REDUCTIONS)
@pytest.mark.parametrize("with_grad", [False, True])
def test_propagate_reduces_the_messages(reduce, with_grad):
    x, weights = doubles(6, 2, 3).requires_grad_(with_grad), doubles(7)
    for given, factors in (None, 1), (weights, weights[:, None, None]):
        messages = x.detach()[EDGES[0]] * factors
        expected = by_loops(messages, EDGES[1, :, None, None].expand_as(messages), 0, 6, reduce)[0]
        assert_close(st.propagate(x, EDGES, given, reduce), expected)
        assert_close(st.propagate(x, EDGES.int(), given, reduce, dim_size=5), expected[:5])


@pytest.mark.parametrize("reduce", SEGMENT_REDUCTIONS)
@pytest.mark.parametrize("with_grad", [False, True])
@pytest.mark.parametrize("shape", [(6, 2), (6, 2, 3)])
def test_propagate_with_heads(reduce, with_grad, shape):
    x, weights = doubles(*shape).requires_grad_(with_grad), doubles(7, 2)
    heads = [st.propagate(x[:, head], EDGES, weights[:, head], reduce) for head in range(2)]
    assert torch.equal(st.propagate(x, EDGES, weights, reduce), torch.stack(heads, 1))


@pytest.mark.parametrize("reduce", SEGMENT_REDUCTIONS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32])
def test_a_graph_that_is_kept_sorted_gives_the_same_bits_and_refusals(reduce, dtype):
    edges = torch.randint(2000, (2, st._ops.LEAST_KEPT_EDGES))
    x, weights = (9 * torch.randn(2001, 5)).to(dtype), (3 * torch.randn(len(edges.T))).to(dtype)
    first, *later = (st.propagate(x, edges, weights, reduce) for _ in range(5))
    assert all(torch.equal(first.view(torch.uint8), each.view(torch.uint8)) for each in later)
    for side, name in enumerate(["src_index", "index"]):
        edges.numpy()[side, 7] = 2**32
        for _ in range(4):
            with refused(rf"{name}\[7\] is {2**32}"):
                st.propagate(x, edges, weights, reduce)
        edges[side, 7] = 0


def test_logsumexp_of_only_minus_infinity():
    src = torch.tensor([-INF, -INF, 1, INF], requires_grad=True)
    result = st.composite.scatter_logsumexp(src, torch.tensor([0, 0, 2, 3]))
    assert_close(result, [-INF, 0, 1, INF])
    result[2].backward()
    assert src.grad[:3].tolist() == [0, 0, 1]


def test_broadcast():
    other = torch.ones(2, 6, 3)
    assert torch.equal(st.utils.broadcast(INDEX, other, -2), INDEX[:, None].expand(2, 6, 3))
    assert torch.equal(st.utils.broadcast(other[..., 0] * INDEX, other, 1)[1, :, 2], INDEX)


def into_out(function, index, **options):
    return lambda x, w: function(x, index, out=x[:4] * w[0] + w[1], **options)


# Each takes a matrix of six rows, and seven weights.
FUNCTIONS = {
    **{f"scatter {r}": lambda x, w, r=r: st.scatter(x, INDEX, 0, reduce=r) for r in LOOPS},
    **{f"scatter {r} out": into_out(st.scatter, INDEX, dim=0, reduce=r) for r in LOOPS},
    **{
        f"{name} {r}": partial(function, r=r)
        for r in SEGMENT_REDUCTIONS
        for name, function in {
            "csr": lambda x, w, r: st.segment_csr(x, INDPTR[1:], reduce=r),
            "batched csr": lambda x, w, r: st.segment_csr(x.T, INDPTR[None, 1:], reduce=r),
            "propagate": lambda x, w, r: st.propagate(x, EDGES, w, r, 5),
            "heads": lambda x, w, r: st.propagate(
                x[:, :, None] * w[:3], EDGES, w[:, None] * x[0], r, 5
            ),
            "unweighted": lambda x, w, r: st.propagate(x, EDGES, reduce=r),
        }.items()
    },
    "gather_coo": lambda x, w: st.gather_coo(x, INDEX),
    "gather_csr": lambda x, w: st.gather_csr(x[:4], INDPTR),
    "softmax": lambda x, w: st.scatter_softmax(x, INDEX, 0),
    "log_softmax": lambda x, w: st.scatter_log_softmax(x, INDEX, 0),
    "logsumexp": lambda x, w: st.scatter_logsumexp(x, INDEX, 0),
    "logsumexp out": into_out(st.scatter_logsumexp, INDEX, dim=0),
    "std": lambda x, w: st.scatter_std(x, INDEX, 0),
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_first_and_second_gradients(function):
    inputs = doubles(6, 2).requires_grad_(), doubles(7).requires_grad_()
    assert gradcheck(function, inputs)
    assert gradgradcheck(function, inputs)


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_the_transforms_of_torch_func(function):
    def loss(x, w):
        return function(x, w).sin().sum()

    def by_autograd(x, w):
        inputs = x.clone().requires_grad_(), w.clone().requires_grad_()
        return torch.autograd.grad(loss(*inputs), inputs, allow_unused=True, materialize_grads=True)

    xs, ws, grad = doubles(3, 6, 2), doubles(3, 7), torch.func.grad(loss, (0, 1))
    expected = [torch.stack(each) for each in zip(*map(by_autograd, xs, ws), strict=True)]
    torch.testing.assert_close(grad(xs[0], ws[0]), [each[0] for each in expected])
    torch.testing.assert_close(torch.vmap(grad)(xs, ws), expected)
    torch.vmap(loss)(xs.requires_grad_(), ws).sum().backward()
    assert_close(xs.grad, expected[0])
    jacobian = torch.autograd.functional.jacobian(lambda x: function(x, ws[0]), xs[0])
    assert_close(torch.func.jacrev(function)(xs[0], ws[0]), jacobian)
    result = function(x := xs[0], ws[0])
    cells = torch.eye(result.numel()).view(-1, *result.shape).double()
    with suppress(RuntimeError, scatterd.Error):  # either it raises, or it is right
        [batched] = torch.autograd.grad(result, x, cells, is_grads_batched=True)
        assert_close(batched.view_as(jacobian), jacobian)


@pytest.mark.parametrize("name", ["scatter sum", "scatter mul out", "propagate mean"])
def test_complex_gradients(name):
    inputs = [torch.randn(n, dtype=torch.cdouble, requires_grad=True) for n in ((6, 2), 7)]
    assert gradcheck(FUNCTIONS[name], inputs)


def test_the_gradient_of_a_product_with_zeros():
    src = torch.tensor([0.0, 0, 2, 0, 0, 3], dtype=torch.float64, requires_grad=True)
    out = doubles(int(INDEX.max()) + 1).requires_grad_()
    for check in gradcheck, gradgradcheck:
        assert check(lambda src: st.scatter_mul(src, INDEX), src)
        assert check(lambda src, out: st.scatter_mul(src, INDEX, out=out.clone()), (src, out))
    huge = torch.tensor([0, 1e30, 1e30], requires_grad=True)
    st.scatter_mul(huge, torch.tensor([0, 0, 0])).backward()
    assert huge.grad.tolist() == [float("inf"), 0, 0]


def test_a_result_may_be_changed_in_place():
    for function in FUNCTIONS.values():
        function(doubles(6, 2).requires_grad_(), doubles(7)).relu_().sum().backward()


def test_the_same_bits_at_any_thread_count(cleanup):
    cleanup.callback(torch.set_num_threads, torch.get_num_threads())
    x, edges = torch.randn(40_001, 33, requires_grad=True), torch.randint(3000, (2, 40_001))
    weights, grad = torch.randn(40_001, requires_grad=True), torch.randn(40_001, 33)
    composite = st.scatter_softmax, st.scatter_log_softmax, st.scatter_logsumexp, st.scatter_std

    def bits(threads):
        torch.set_num_threads(threads)
        results = [
            *(st.scatter(x, edges[0], 0, reduce=reduce) for reduce in LOOPS),
            *(function(x, edges[0], 0) for function in composite),
            *(st.propagate(x, edges, weights, reduce) for reduce in SEGMENT_REDUCTIONS),
        ]
        for result in results:
            grads = torch.autograd.grad(
                result, (x, weights), grad[: len(result)], allow_unused=True
            )
            yield from (
                hash(t.numpy(force=True).tobytes()) for t in (result, *grads) if t is not None
            )

    assert list(bits(1)) == list(bits(2)) == list(bits(5))


def test_arguments_and_weight_gradients_of_more_than_one_piece():
    x, edges = torch.randn(500, 64, requires_grad=True), torch.randint(500, (2, 40_000))
    weights = torch.randn(40_000, requires_grad=True)
    messages, index = x[edges[0]] * weights[:, None], edges[1, :, None].expand(-1, 64)
    arg = st.scatter_max(messages, edges[1], 0)[1]
    assert torch.equal(
        messages.gather(0, arg), st.scatter(messages.detach(), edges[1], 0, reduce="max")
    )
    for ours, theirs in ("sum", "sum"), ("max", "amax"):
        expected = torch.zeros_like(x).scatter_reduce(
            0, index, messages, theirs, include_self=False
        )
        results = st.propagate(x, edges, weights, ours), expected
        grads = [torch.autograd.grad(r.sum(), weights, retain_graph=True)[0] for r in results]
        assert_close(*results, atol=1e-4, rtol=1e-4)
        assert_close(*grads, atol=1e-4, rtol=1e-4)


def test_the_thread_count_follows_torch(cleanup, monkeypatch):
    cleanup.callback(torch.set_num_threads, torch.get_num_threads())
    asked, run = [], st._ops.local.run
    monkeypatch.setattr(
        st._ops.local, "run", lambda *a, **k: (asked.append(k["workers"]), run(*a, **k))[1]
    )
    for threads in 3, 1:
        torch.set_num_threads(threads)
        st.scatter(torch.ones(6), INDEX)
    assert asked == [3, 1]


def everything(x, w):
    return sum([function(x, w).square().sum() for function in FUNCTIONS.values()])


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 3)

    def forward(self, x, edges, scores):
        weights = st.scatter_softmax(scores, edges[1], dim_size=len(x))
        hidden = st.propagate(self.linear(x), edges, weights).relu()
        return st.scatter_max(hidden[edges[0]], edges[1], 0)[0].sum()


def assert_compiles(function, compiled, *inputs):
    leaves = [t for t in inputs if t.requires_grad]
    results = function(*inputs), compiled(*inputs)
    assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(result, leaves) for result in results))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_every_function_is_traced_into_one_graph():
    compiled = torch.compile(everything, fullgraph=True, backend="aot_eager")
    assert_compiles(
        everything, compiled, doubles(6, 2).requires_grad_(), doubles(7).requires_grad_()
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_model_is_compiled_for_graphs_of_any_size():
    model = Network()
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for nodes, edges in (6, 20), (9, 31):
        x, scores = (
            torch.randn(nodes, 2, requires_grad=True),
            torch.randn(edges, requires_grad=True),
        )
        assert_compiles(model, compiled, x, torch.randint(nodes, (2, edges)), scores)


X = torch.ones(6, 2)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("src is .* on meta, but must be .* CPU", lambda: st.scatter(X.to("meta"), INDEX, 0)),
        ("indptr is .* on meta", lambda: st.segment_csr(X, INDPTR.to("meta"))),
        ("edge_index is .* on meta", lambda: st.propagate(X, EDGES.to("meta"))),
        ("must be a torch tensor", lambda: st.scatter(X.numpy(), INDEX, 0)),
        ("must hold integers", lambda: st.scatter(X, INDEX.float(), 0)),
        ("cannot be broadcast", lambda: st.scatter(X, INDEX)),
        ("dim is 2", lambda: st.scatter(X, INDEX, 2)),
        ("is 3, but self has size 2", lambda: st.scatter(X, INDEX, 0, dim_size=2)),
        ("is -3, but", lambda: st.scatter_max(X, -INDEX, 0)),
        ("out is torch.float32 \\[4, 1\\]", lambda: st.scatter(X, INDEX, 0, torch.ones(4, 1))),
        ("never decrease", lambda: st.segment_csr(X, INDPTR.flip(0))),
        ("never decrease", lambda: st.segment_max_csr(X, INDPTR + 1)),
        ("5 offsets, but src has 6", lambda: st.gather_csr(X, INDPTR)),
        ("\\[2, edges\\]", lambda: st.propagate(X, EDGES.T)),
        ("is 5, but src has size 5", lambda: st.propagate(X[:5], EDGES)),
        ("floating-point", lambda: st.scatter_softmax(INDEX, INDEX)),
    ],
)
def test_refusals(message, call):
    with refused(message):
        call()


def test_an_unknown_reduction_is_a_value_error_too():
    with pytest.raises(ValueError, match="reduce is 'median'"):
        st.scatter(X, INDEX, 0, reduce="median")


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_tangent_is_refused_and_not_dropped():
    with forward_ad.dual_level(), refused("tangent", field="src"):
        st.scatter(forward_ad.make_dual(X, X.clone()), INDEX, 0)


def test_a_long_mean_into_out_does_not_stall():
    index = torch.zeros(2_000_002, dtype=torch.int64)
    index[:2] = 1
    mean = st.scatter_mean(torch.full(index.shape, 0.1), index, out=torch.tensor([2e5, 0.2]))
    torch.testing.assert_close(mean, torch.tensor([0.2, 0.2]), rtol=2e-3, atol=0)
