"""The embedding modules' options, against torch.nn's."""

import pytest
import torch
from rig import refused
from torch.testing import assert_close
from twins import IDS, OFFSETS, ROWS, WIDTH, rows_of

import scatterd
import scatterd.torch as st

MODES = ["sum", "mean", "max"]
ALL = torch.arange(len(IDS))


def train_both(ours, theirs, loss_of, tables=lambda module: [module]):
    optimizers = (
        st.Adagrad(ours, 0.1, eps=1e-3),
        torch.optim.Adagrad(theirs.parameters(), 0.1, eps=1e-3),
    )
    for step in range(3):
        losses = [loss_of(module, step) for module in (ours, theirs)]
        assert_close(*losses)
        for module, loss, optimizer in zip((ours, theirs), losses, optimizers, strict=True):
            optimizer.zero_grad()
            loss.backward()
            if step == 1:
                torch.nn.utils.clip_grad_norm_(module.parameters(), 1)
            optimizer.step()
        assert_close(*(list(map(rows_of, tables(module))) for module in (ours, theirs)))


def twin_of(ours, **options):
    kind = torch.nn.Embedding if isinstance(ours, st.Embedding) else torch.nn.EmbeddingBag
    return kind.from_pretrained(rows_of(ours), freeze=False, **options)


@pytest.mark.parametrize("padding_idx", [None, 4])
def test_ids_of_any_shape(table, padding_idx):
    def loss_of(module, step):
        inputs = IDS[step:], IDS[:6].view(2, 3).int().T, IDS[3], IDS[:0], IDS[::2]
        return sum(module(ids).tanh_().sum() for ids in inputs)

    ours = st.Embedding(table, padding_idx=padding_idx)
    train_both(ours, twin_of(ours, padding_idx=padding_idx), loss_of)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("padding_idx", [None, 4])
@pytest.mark.parametrize("last", [False, True])
def test_bags(table, mode, padding_idx, last):
    weights = torch.randn(len(IDS)) if mode == "sum" else None
    end = torch.tensor([len(IDS)] * last, dtype=torch.long)

    def loss_of(module, step):
        inputs = [
            (IDS, torch.cat([OFFSETS, end]), weights),
            (IDS, torch.cat([ALL, end])),
            (IDS, torch.cat([ALL.clamp(max=5), end])),  # as many bags as ids, but one is empty
            (IDS[1:].view(3, 2),),
            (IDS[:, None],),
        ]
        if last and torch.__version__ < "2.10":  # which drops a matrix's last bag
            del inputs[3:]
        return sum(module(*given).sin().sum() for given in inputs[: 2 * step + 1])

    options = {"mode": mode, "padding_idx": padding_idx, "include_last_offset": last}
    ours = st.EmbeddingBag(table, **options)
    train_both(ours, twin_of(ours, **options), loss_of)
    with torch.no_grad():
        assert_close(loss_of(ours, 2), loss_of(twin_of(ours, **options), 2))


def test_no_bags_at_all(table):
    module = st.EmbeddingBag(table)
    for given in (IDS, OFFSETS[:0]), (IDS[:0].view(0, 2),), (IDS[:0], OFFSETS[:0]):
        assert module(*given).shape == (0, WIDTH)
        module(*given).sum().backward()
    assert module.weight.grad.norm() == 0


@pytest.mark.parametrize("padding_idx", [None, 4])
def test_the_weights_of_a_bag_have_a_gradient(table, padding_idx):
    ours = st.EmbeddingBag(table, "sum", padding_idx=padding_idx)
    theirs = twin_of(ours, mode="sum", padding_idx=padding_idx)
    weights = {
        module: torch.linspace(-1, 2, len(IDS)).requires_grad_() for module in (ours, theirs)
    }
    train_both(ours, theirs, lambda each, _: each(IDS, OFFSETS, weights[each]).square().sum())
    assert_close(weights[ours].grad, weights[theirs].grad)


@pytest.mark.parametrize("kind", ["dense", "sharded"])
@pytest.mark.parametrize(
    ("bounds", "rows"),
    [("wrap", [11, 11, 0, 3]), ("clip", [0, 11, 11, 3]), ("skip", [4, 11, 4, 3])],
)
@pytest.mark.parametrize("mode", MODES)
def test_bounds(table, bounds, rows, mode):
    given = torch.tensor([[-1, 11, -12 if bounds == "wrap" else 12, 3]])
    ours = st.EmbeddingBag(table, mode, bounds=bounds, padding_idx=4 - ROWS)
    theirs = twin_of(ours, mode=mode, padding_idx=4)
    ids = {ours: given, theirs: torch.tensor([rows])}
    train_both(ours, theirs, lambda module, _: module(ids[module]).square().sum())
    found = st.Embedding(table, bounds=bounds)(given)
    assert_close(found, rows_of(ours)[ids[theirs]] * (ids[theirs] != 4)[..., None])
    found.sum().backward()
    st.Sgd(ours).step()


@pytest.mark.parametrize("kind", ["keyed", "sharded keyed"])
@pytest.mark.parametrize("mode", MODES)
def test_raw_ids_with_minus_one_as_padding(table, mode):
    raw = torch.arange(ROWS) * -(2**59) - 1
    ours = st.EmbeddingBag(table, mode, padding_idx=2**64 - 1)
    options = {"mode": mode, "padding_idx": 0}
    theirs = torch.nn.EmbeddingBag.from_pretrained(torch.tensor(table[raw]), False, **options)
    ids = {ours: raw[IDS], theirs: IDS}
    train_both(ours, theirs, lambda m, _: m(ids[m], OFFSETS).square().sum(), lambda _: [])
    assert_close(st.Embedding(table)(raw), theirs.weight)
    assert ours.num_embeddings == len(IDS.unique()) - 1


@pytest.mark.parametrize("mode", MODES)
def test_a_collection(new_table, mode):
    users, items = new_table(), new_table()
    features = {
        "user": (IDS, OFFSETS),
        "items": (IDS, OFFSETS, torch.randn(len(IDS)) if mode == "sum" else None),
        "bought": IDS[:4, None],
        "padded": IDS[:4].expand(4, -1),
    }

    def loss_of(module, step):
        pooled = module(features)
        assert list(pooled) == list(features)
        return sum(bags.square().sum() for bags in list(pooled.values())[step:])

    tables = {"user": users, "items": items, "bought": items}
    ours = st.EmbeddingBagCollection(
        tables | {"padded": st.EmbeddingBag(items, padding_idx=4)}, mode
    )
    bags = {
        name: twin_of(bag, mode=bag.mode, padding_idx=bag.padding_idx) for name, bag in ours.items()
    }
    bags["bought"].weight = bags["padded"].weight = bags["items"].weight
    train_both(ours, st._embedding.BagDict(bags), loss_of, lambda module: module.values())
    ours["user"].requires_grad_(False)
    assert [bags.requires_grad for bags in ours(features).values()] == [False, True, True, True]


def test_a_collection_calls_a_bag_that_does_more(client):
    class Doubled(st.EmbeddingBag):
        def forward(self, input):
            return 2 * super().forward(input)

    table = client.fill("table", (ROWS, 1), value=1)
    bags = st.EmbeddingBagCollection({"a": Doubled(table), "b": table, "c": table})
    bags["b"].register_forward_hook(lambda _, inputs, result: -result)
    assert [each.item() for each in bags(dict.fromkeys("abc", IDS[None])).values()] == [2, -1, 1]
    assert bags({"b": IDS[None]})["b"].item() == -1


def test_a_collection_makes_one_request_to_look_up_and_one_to_step(new_node, new_proxy):
    proxy = new_proxy(new_node())
    with scatterd.Client(proxy.url) as client:
        bags = st.EmbeddingBagCollection({name: client.fill(name, (ROWS, 4096)) for name in "abc"})
        sparse = st.Sgd(bags, 1)
        for _ in range(2):  # the first also asks which daemon this is
            proxy.seen.clear()
            sum(
                bags({"a": IDS[:, None], "b": (IDS, ALL), "c": IDS.expand(7, -1)}).values()
            ).sum().backward()
            sparse.step()
        assert [seen.path for seen in proxy.seen] == ["/v1/batch?format=raw", "/v1/batch"]
        assert (client.get("a")[4] == -9).all()


@pytest.mark.parametrize("is_sharded", [False, True])
def test_from_pretrained_and_back(client, shard_urls, is_sharded):
    start, place = torch.randn(ROWS, WIDTH), shard_urls if is_sharded else client
    frozen = st.Embedding.from_pretrained(start, place, "words", padding_idx=-1)
    assert (frozen.num_embeddings, frozen.embedding_dim) == (ROWS, WIDTH)
    plain = frozen.to_torch()
    assert (type(plain), plain.padding_idx) == (torch.nn.Embedding, ROWS - 1)
    assert not frozen(IDS).requires_grad and not plain(IDS).requires_grad
    assert torch.equal(plain.weight, start)

    options = {"mode": "sum", "include_last_offset": True}
    ours = st.EmbeddingBag.from_pretrained(start, place, "bags", freeze=False, **options)
    train_both(ours, ours.to_torch(), lambda module, _: module(IDS[:5], OFFSETS).square().sum())


def test_a_collection_as_torch_can_be_exported(client):
    table = client.put("table", torch.randn(ROWS, WIDTH))
    ours = st.EmbeddingBagCollection({"a": table, "b": table})
    plain, features = ours.to_torch(), {"a": (IDS, OFFSETS), "b": IDS[None]}
    assert len(list(plain.parameters())) == 1
    assert_close(torch.export.export(plain, (features,)).module()(features), ours(features))


def test_refusals(table):
    bag, bags = st.EmbeddingBag(table), st.EmbeddingBagCollection({"a": table})
    calls = {
        "on meta": lambda: bag(IDS.to("meta"), OFFSETS),
        "must hold integers": lambda: bag(IDS.float(), OFFSETS),
        "must be a torch tensor": lambda: bag([[1]]),
        "matrix without offsets": lambda: bag(IDS),
        "must start at 0": lambda: bag(IDS, OFFSETS + 1),
        "never decrease": lambda: bag(IDS, torch.tensor([0, 5, 3])),
        "end at the 7 ids": lambda: st.EmbeddingBag(table, include_last_offset=True)(IDS, OFFSETS),
        'needs the mode "sum"': lambda: bag(IDS, OFFSETS, torch.ones(len(IDS))),
        "mode is 'min'": lambda: st.EmbeddingBag(table, "min"),
        "bounds is 'loose'": lambda: st.Embedding(table, bounds="loose"),
        "table is a str": lambda: st.Embedding("table"),
        "'b' is not one of a": lambda: bags({"b": IDS[None]}),
        "a name without": lambda: st.EmbeddingBagCollection({"a.b": table}),
    }
    if table.keyed is None:
        calls["is -1"] = lambda: st.Embedding(table)(torch.tensor([-1]))
        calls["is 12"] = lambda: bag(torch.tensor([[12]]))
        calls["has 12 rows"] = lambda: st.Embedding(table, padding_idx=12)
    else:
        calls["bounds is 'skip'"] = lambda: st.Embedding(table, bounds="skip")
        calls["is keyed"] = bag.to_torch
    for message, call in calls.items():
        with refused(message):
            call()
