"""Each model against its paper's equations, written densely: values and gradients."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch_geometric.nn import GCNConv, LGConv, SAGEConv

from tests.helpers import (
    as_set,
    dense_adjacency,
    make_trainer,
    tiny_interactions,
    tiny_network,
    to_dense,
)
from trainables import sparse
from trainables.models import find_model, model_names
from trainables.negatives import GroupedNegatives
from trainables.ops import dropout as dropout_module

pytestmark = pytest.mark.usefixtures("float64")


@pytest.fixture
def masks(monkeypatch):
    """The dropout masks in the order drawn, so that the dense twin can use the same ones."""
    drawn, draw = [], dropout_module.dropout_mask

    def record(*args):
        mask = draw(*args)
        drawn.append(mask.cpu())
        return mask

    monkeypatch.setattr(dropout_module, "dropout_mask", record)
    return drawn


def thin(dense, mask):
    out = dense.clone()
    out[dense != 0] *= mask
    return out


def lightgcn(weights, graph, params, drop):
    layers = [drop(weights["embedding"])]
    for _ in range(params.layers):
        layers.append(graph @ layers[-1])
    own = params.own_weight if params.layers else 1
    mean = (own * layers[0] + sum(layers[1:])) / (own + params.layers)
    return layers[-1] if params.last_layer else mean


def ngcf(weights, graph, params, drop):
    state = weights["embedding"]
    blocks = [state]
    for k in range(params.layers):
        w1, w2, bias = torch.eye(state.shape[1]), torch.eye(state.shape[1]), 0
        if params.transforms:
            w1, w2, bias = (weights[f"layers.{k}.{name}"] for name in ("w1", "w2", "bias"))
        side = graph @ state
        state = (side + state) @ w1 + (side * state) @ w2 + bias
        state = drop(F.leaky_relu(state, 0.2) if params.activation else state)
        blocks.append(F.normalize(state, dim=1))
    return torch.cat(blocks, 1)


DENSE_RECOMMENDERS = {"lightgcn": lightgcn, "ngcf": ngcf}


def twin_weights(model):
    """Also moves the weights off their start, where zero biases would hide a misplaced one."""
    rng = torch.Generator().manual_seed(1)
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn(weight.shape, generator=rng).to(weight.device)
    return {n: w.detach().cpu().clone().requires_grad_() for n, w in model.named_parameters()}


def assert_same_gradients(model, weights):
    for name, weight in model.named_parameters():
        assert_close(weight.grad.cpu(), weights[name].grad, msg=lambda text, n=name: f"{n}: {text}")


def test_every_model_has_its_equations_here():
    # Those of `trees` are in test_trees.py.
    others = "mf", "xsimgcl", "gcn", "sage", "trees"
    assert {*DENSE_RECOMMENDERS, *CLOSED_FORMS, *others} == set(model_names())


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        *((name, {}) for name in DENSE_RECOMMENDERS),
        ("lightgcn", {"last_layer": True}),
        ("ngcf", {"transforms": False}),
        ("ngcf", {"activation": False}),
        ("ngcf", {"transforms": False, "activation": False}),
    ],
    ids=str,
)
@pytest.mark.parametrize("layers", [0, 1, 3])
@pytest.mark.parametrize("batch_size", [3, 64], ids=["few rows", "all rows"])
@pytest.mark.parametrize("options", [{}, {"dropout": 0.3, "edge_dropout": 0.4, "self_loops": True}])
def test_recommender(name, variant, layers, batch_size, options, masks, device, monkeypatch):
    monkeypatch.setattr("trainables.models.ngcf._CHUNK_ROWS", 16)
    data = tiny_interactions()
    settings = {"dropout": 0, "embedding_dim": 6, "l2": 0.3, "layers": layers} | options | variant
    model = make_trainer(name, data, device, batch_size=batch_size, **settings).model
    weights, params = twin_weights(model), model.params
    graph = dense_adjacency(data.train + [[0, data.users]], 50, params.self_loops)  # noqa: RUF005
    equations = DENSE_RECOMMENDERS[name]
    assert_close(model.vectors().cpu(), equations(weights, graph, params, lambda x: x))

    batch = next(model.batches())
    loss, batch = model.backward(batch).cpu(), batch.cpu()

    def drop(x):
        if not params.dropout:
            return x
        mask = masks.pop(0)
        if len(mask) < len(x):  # drawn for the batch's rows alone
            mask = torch.ones_like(x).index_copy(0, batch.unique(), mask)
        return x * mask

    graph = thin(graph, masks.pop(0)) if params.edge_dropout else graph
    user, positive, negative = equations(weights, graph, params, drop)[batch]
    expected = F.softplus((user * negative).sum(1) - (user * positive).sum(1)).mean()
    (expected + 0.3 / 2 * weights["embedding"][batch].square().sum() / batch_size).backward()
    assert not masks
    assert_close(loss, expected)
    assert_same_gradients(model, weights)


@pytest.mark.parametrize("layers", [1, 2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"dropout": 0.3, "edge_dropout": 0.4, "self_loops": False}]
)
def test_gcn(layers, options, masks, device):
    data = tiny_network()
    model = make_trainer(
        "gcn", data, device, embedding_dim=4, layers=layers, l2=0.3, **options
    ).model
    weights, params = twin_weights(model), model.params
    non_edges = next(model.batches())
    loss = model.backward(non_edges).cpu()

    graph = dense_adjacency(data.train, data.nodes, params.self_loops)
    state = F.normalize(torch.tensor(data.features.toarray()).double(), p=1, dim=1)
    if options:
        graph, state = thin(graph, masks.pop(0)), thin(state, masks.pop(0))
    for k in range(layers):
        if k:
            state = state.relu() * (masks.pop(0) if options else 1)
        state = graph @ state @ weights[f"weights.{k}"] + weights[f"biases.{k}"]
    a, b = torch.cat([torch.tensor(data.train.T), non_edges.cpu()], 1)
    labels = (torch.arange(len(a)) < len(data.train)).double()
    expected = F.binary_cross_entropy_with_logits((state[a] * state[b]).sum(1), labels)
    (expected + 0.3 / 2 * sum(w.square().sum() for w in weights.values())).backward()
    assert_close(loss, expected)
    assert_same_gradients(model, weights)


@pytest.mark.parametrize(("layers", "shared"), [(2, False), (0, True), (1, True)])
def test_gcn_decoder(layers, shared, device):
    data, options = tiny_network(), {"decoder_layers": layers, "shared_neighbours": shared}
    model = make_trainer("gcn", data, device, embedding_dim=4, layers=1, **options).model
    weights, non_edges = twin_weights(model), next(model.batches())
    loss = model.backward(non_edges).cpu()

    features = F.normalize(torch.tensor(data.features.toarray()).double(), p=1, dim=1)
    graph = dense_adjacency(data.train, data.nodes, True)
    vectors = graph @ features @ weights["weights.0"] + weights["biases.0"]
    state = 2 * vectors[:, None] * vectors
    scores, links = vectors @ vectors.T, (dense_adjacency(data.train, data.nodes) > 0).double()
    for k in range(layers):
        state = (state @ weights[f"decoder.hidden.{k}"].T + weights[f"decoder.biases.{k}"]).relu()
    if layers:
        scores = scores + state @ weights["decoder.out"] / 2
    if shared:
        count, rarity = links @ links, links / links.sum(0).clamp(min=1) @ links
        terms = torch.stack([count.sign(), count.log1p(), rarity.log1p()], 2)
        scores = scores + terms @ weights["decoder.shared"]
    a, b = torch.cat([torch.tensor(data.train.T), non_edges.cpu()], 1)
    labels = (torch.arange(len(a)) < len(data.train)).double()
    (expected := F.binary_cross_entropy_with_logits(scores[a, b], labels)).backward()
    assert_close(loss, expected)
    assert_same_gradients(model, weights)
    assert_close(model.scorer().pairs(a.to(device), b.to(device)).cpu(), scores[a, b].detach())


def test_hard_non_edges_share_a_neighbour_and_a_batch_is_no_larger_than_asked(samples):
    data = samples["link"].training
    links = (dense_adjacency(data.train, data.nodes) > 0).double()
    model = make_trainer("gcn", data, hard_share=0.5, batch_size=400, masking=0.6).model
    a, b = batch = next(model.batches())
    near = (links @ links)[a, b] > 0
    assert len(a) == 400 and (a != b).all() and not links[a, b].any()
    assert near[:200].all() and near[200:].double().mean() < 0.5
    assert model.backward(batch).isfinite()


def both_ways(edges):
    edges = torch.tensor(edges.T).long()
    return torch.cat([edges, edges.flip(0)], 1)


def test_one_lightgcn_layer_is_pygs():
    data = tiny_interactions()
    model = make_trainer("lightgcn", data, layers=1).model
    edges = both_ways(data.train + [[0, data.users]])  # noqa: RUF005
    assert_close(model.vectors(), (model.embedding + LGConv()(model.embedding, edges)) / 2)


def test_one_gcn_layer_is_pygs():
    data = tiny_network()
    model = make_trainer("gcn", data, layers=1).model
    weights, conv = twin_weights(model), GCNConv(9, 64)
    conv.load_state_dict({"lin.weight": weights["weights.0"].T, "bias": weights["biases.0"]})
    assert_close(model.vectors(), conv(to_dense(model.features), both_ways(data.train)))


@pytest.mark.parametrize(("options", "beta1"), [({}, 0.9), ({"adam_beta1": 0.6}, 0.6)])
def test_adam_is_torchs(options, beta1):
    trainer = make_trainer("ngcf", tiny_interactions(), lr=0.01, **options)
    twins = [w.detach().clone().requires_grad_() for w in trainer.model.parameters()]
    reference = torch.optim.Adam(twins, lr=0.01, betas=(beta1, 0.999))
    for _ in range(3):
        trainer.model.backward(next(trainer.model.batches()))
        for twin, weight in zip(twins, trainer.model.parameters(), strict=True):
            twin.grad = weight.grad.clone()
        trainer.optimizer.adam.step()
        reference.step()
    assert_close(list(trainer.model.parameters()), twins)


@pytest.mark.parametrize("groups", [1, 3])
@pytest.mark.parametrize("batch_size", [2, 64], ids=["few rows", "all rows"])
@pytest.mark.parametrize(("weight", "focus"), [(1, 0), (1.3, 2)], ids=["plain", "BSL and SL@K"])
def test_lightgcn_with_sampled_softmax_and_its_own_powers(
    batch_size, groups, weight, focus, device, monkeypatch
):
    data = tiny_interactions()
    options = {"receiver_power": 0.7, "sender_power": 0.2, "own_weight": 0.4, "norm_power": 0.3}
    settings = {
        "loss": "softmax",
        "negatives": 3,
        "negative_groups": groups,
        "temperature": 0.2,
        "negative_weight": weight,
        "top_focus": focus,
        "l2": 0.3,
        "embedding_dim": 6,
    }
    model = make_trainer(
        "lightgcn", data, device, batch_size=batch_size, **options, **settings
    ).model
    weights, shared = twin_weights(model), torch.tensor([[23, 41, 23], [41, 30, 22], [35, 23, 30]])
    shared, times = shared[:groups], torch.arange(1.0, 10).view(3, 3)[:groups] ** (groups > 1)
    monkeypatch.setattr(model.sampler, "any_items", lambda count: shared[0, :count].to(device))
    monkeypatch.setattr(GroupedNegatives, "draw", lambda *_: (shared.to(device), times.to(device)))
    graph = dense_adjacency(model.edges, 50, powers=(0.7, 0.2))
    vectors = lightgcn(weights, graph, model.params, lambda x: x)
    unit, norms = F.normalize(vectors), vectors.norm(dim=1)[20:, None]
    ranked = unit[20:] * (norms / norms.mean()) ** 0.3 @ unit[:20].T
    assert_close(model.scorer().columns(torch.arange(20, device=device)).cpu(), ranked)

    batch = next(model.batches())
    loss, (users, items) = model.backward(batch).cpu(), batch.cpu()
    positive = (unit[users] * unit[items]).sum(1, keepdim=True)
    group = GroupedNegatives(data, groups, torch.Generator()).group[users]
    negative = torch.einsum("pd,pnd->pn", unit[users], unit[shared[group]])
    logits = torch.cat([positive / 0.2, negative / 0.2 + times[group].log()], 1)
    others = logits[:, 1:].logsumexp(1)
    losses = F.cross_entropy(logits, torch.zeros_like(users), reduction="none")
    near_top = torch.sigmoid(focus * (positive[:, 0] - 0.2 * (others.exp() / 20).log())).detach()
    expected = ((losses + (weight - 1) * others) * near_top).sum() / near_top.sum()
    drawn = weights["embedding"][torch.cat([users, items, shared.flatten()])]
    (expected + 0.3 / 2 * drawn.square().sum() / batch_size).backward()
    assert_close(loss, expected)
    assert_same_gradients(model, weights)


@pytest.mark.parametrize("rows", [None, torch.tensor([3, 7, 41])])
@pytest.mark.parametrize("width", [32, 40], ids=["whole strips", "a narrow last strip"])
def test_a_large_table_is_propagated_by_strips_to_the_same_result(rows, width, monkeypatch):
    model = make_trainer("lightgcn", tiny_interactions(), receiver_power=0.7).model
    monkeypatch.setattr(sparse, "_CACHE_BYTES", 50 * sparse._STRIP_BYTES)
    widths, multiply = set(), sparse.SparseMatrix.multiply
    monkeypatch.setattr(
        sparse.SparseMatrix, "multiply", lambda m, x: widths.add(x.shape[1]) or multiply(m, x)
    )
    start = torch.randn(50, width, generator=torch.Generator().manual_seed(0), requires_grad=True)
    graph = to_dense(model.graph)
    expected = sparse.pick(0.2 * start + 0.5 * graph @ start + 2 * graph @ graph @ start, rows)
    result = model.graph.polynomial([0.2, 0.5, 2], start, rows)
    assert_close(result, expected)
    assert_close(*(torch.autograd.grad(x.sin().sum(), start) for x in (result, expected)))
    assert max(widths) == 16


def test_ngcf_starts_from_propagated_noise():
    plain, smooth = (make_trainer("ngcf", tiny_interactions(), smoothing=n).model for n in (0, 2))
    graph = dense_adjacency(plain.edges, 50)
    expected = F.normalize(graph @ graph @ (plain.embedding + graph @ plain.embedding))
    assert_close(smooth.embedding, 0.15 * 64**0.5 * expected)


def test_mf_is_lightgcn_without_layers():
    one, other = (
        make_trainer(name, tiny_interactions(), batch_size=8, **options)
        for name, options in (("mf", {}), ("lightgcn", {"layers": 0}))
    )
    one.train(5), other.train(5)
    assert_close(one.model.vectors(), other.model.vectors())


@pytest.mark.parametrize("batch_size", [3, 64], ids=["few rows", "all rows"])
def test_xsimgcl(batch_size, device, monkeypatch):
    noise = torch.rand(50, 6, generator=torch.Generator().manual_seed(0))
    monkeypatch.setattr("trainables.models.xsimgcl.noise_like", lambda *_: noise.to(device).clone())
    model = make_trainer(
        "xsimgcl", tiny_interactions(), device, batch_size=batch_size, embedding_dim=6, l2=0
    ).model
    weights, graph = twin_weights(model), dense_adjacency(model.edges, 50)

    def layers(length):
        states = [weights["embedding"]]
        for _ in range(3):
            state = graph @ states[-1]
            states.append(state + length * state.sign() * F.normalize(noise))
        return torch.stack(states[1:])

    assert_close(model.vectors().cpu(), layers(0).mean(0))
    batch = next(model.batches())
    loss, batch = model.backward(batch).cpu(), batch.cpu()
    final, first = layers(0.2).mean(0), layers(0.2)[0]
    user, positive, negative = final[batch]
    expected = F.softplus((user * (negative - positive)).sum(1)).mean()
    for side in batch[:2]:
        side = side.unique()
        logits = F.normalize(final[side]) @ F.normalize(first[side]).T / 0.15
        expected = expected + 0.2 * F.cross_entropy(logits, torch.arange(len(side)))
    expected.backward()
    assert_close(loss, expected)
    assert_same_gradients(model, weights)


def test_linear_gcn_hides_the_edges_that_it_predicts(device, monkeypatch):
    data, seen = tiny_network(), []
    options = {"masking": 0.4, "hop_decay": 0.5, "norm_power": 0.3, "scale": 3, "idf": True}
    model = make_trainer(
        "gcn", data, device, propagation="linear", embedding_dim=4, **options
    ).model
    weights, loss_of = twin_weights(model), model.loss
    monkeypatch.setattr(model, "loss", lambda *parts: seen.append(parts) or loss_of(*parts))
    loss = model.backward(next(model.batches())).cpu()
    _, targets, non_edges = (part.cpu() for part in seen[0])
    assert len(as_set(targets.T) & as_set(data.train)) == round(0.4 * len(data.train))

    graph = dense_adjacency(np.array([*as_set(data.train) - as_set(targets.T)]), data.nodes, True)
    start = F.normalize(to_dense(model.features) @ weights["weights.0"])
    state = (start + 0.5 * graph @ start + 0.25 * graph @ graph @ start) / 1.75
    state = F.normalize(state) * state.norm(dim=1, keepdim=True).clamp(min=1e-6) ** 0.3
    a, b = torch.cat([targets, non_edges], 1)
    scores = 3 * (state[a] * state[b]).sum(1)
    labels = (torch.arange(len(a)) < targets.shape[1]).double()
    expected = F.binary_cross_entropy_with_logits(scores - scores.mean(), labels)
    expected.backward()
    assert_close(loss, expected)
    assert_same_gradients(model, weights)


def test_sage_is_pygs():
    data = tiny_network()
    model = make_trainer("sage", data, embedding_dim=4).model
    state, weights = to_dense(model.features), twin_weights(model)
    for k, weight in enumerate(weights.values()):
        conv, (own, others) = SAGEConv(len(weight), 4, bias=False), weight.chunk(2, 1)
        conv.load_state_dict({"lin_r.weight": own.T, "lin_l.weight": others.T})
        state = conv(F.normalize(state.relu()) if k else state, both_ways(data.train))
    assert_close(model.vectors(), F.normalize(state) * 5**0.5)


def test_averaging_scores_the_average_and_trains_as_before():
    plain, averaged = (
        make_trainer("ngcf", tiny_interactions(), averaging=a) for a in (False, True)
    )
    history = []
    for step in range(1, 7):
        plain.train(step)
        history.append(plain.model.embedding.detach().clone())
    averaged.train(6)
    shares = torch.tensor([math.comb(step + 3, 4) for step in range(1, 7)]) / math.comb(10, 5)
    assert_close(averaged.model.embedding, torch.tensordot(shares, torch.stack(history), 1))


def test_the_learning_rate_halves_when_it_should():
    trainer = make_trainer("mf", tiny_interactions(), lr=0.02, lr_halving=4)
    trainer.train(5)
    assert trainer.optimizer.adam.lr == 0.01


def ease(held, params):
    inverse = np.linalg.inv(held.T @ held + params.l2 * np.eye(held.shape[1]))
    return held @ (np.eye(held.shape[1]) - inverse / inverse.diagonal())


def itemknn(held, params):
    counts = held.sum(0).clip(1)
    similar = held.T @ held / np.outer(counts ** (1 - params.asymmetry), counts**params.asymmetry)
    np.fill_diagonal(similar, 0)
    return held @ similar


def graph_filter(held, params):
    degrees = held.sum(0).clip(1)
    norm = held / np.sqrt(np.outer(held.sum(1).clip(1), degrees))
    values, vectors = np.linalg.eigh(norm.T @ norm)
    nodes = np.cos(np.pi * (np.arange(params.order + 1) + 0.5) / (params.order + 1))
    plateau = 0.5 - 0.5 * np.sign(nodes) * abs(nodes) ** params.flatness
    response = np.polyval(np.polyfit(nodes, plateau, params.order), 1 - 2 * values)
    top = vectors[:, -params.rank :]

    def lifted(matrix, power):
        return held * degrees**-power @ matrix * degrees**power

    low = params.low_weight * lifted(top @ top.T, params.low_power)
    return lifted(vectors * response @ vectors.T, params.power) + low


def feature_similarity(features, params):
    if params.idf:
        features = features * np.log((1 + len(features)) / (features != 0).sum(0))
    unit = features / np.linalg.norm(features, axis=1, keepdims=True).clip(1e-9)
    return unit @ unit.T


def pagerank(links, params):
    step = params.damping * links / links.sum(1, keepdims=True).clip(1)
    visits = sum(np.linalg.matrix_power(step, k + 1) for k in range(params.steps))
    return (1 - params.damping) * (visits + visits.T)


def link_ease(links, params):
    links = links + np.eye(len(links))
    weighted = links.T * (links.sum(1) / links.sum(1).mean()) ** -params.degree_power
    inverse = np.linalg.inv(weighted @ links + params.l2 * np.eye(len(links)))
    scores = links - links @ inverse / inverse.diagonal()
    return (scores + scores.T) / 2


CLOSED_FORMS = {
    "popularity": lambda held, params: np.ones((len(held), 1)) * held.sum(0),
    # Without times. test_weighting.py has it with them.
    "recent_popularity": lambda held, params: np.ones((len(held), 1)) * held.sum(0),
    "ease": ease,
    "itemknn": itemknn,
    "filter": graph_filter,
    "common_neighbours": lambda links, params: links @ links,
    "adamic_adar": lambda links, params: links / np.log(links.sum(0).clip(2)) @ links,
    "resource_allocation": lambda links, params: links / links.sum(0).clip(1) @ links,
    "pagerank": pagerank,
    "link_ease": link_ease,
    "degree": lambda links, params: np.outer(1 + links.sum(0), 1 + links.sum(0)),
    "feature_similarity": feature_similarity,
}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in CLOSED_FORMS if name != "filter"),
        ("ease", {"l2": 2}),
        ("link_ease", {"l2": 2, "degree_power": 0.5}),
        ("itemknn", {"asymmetry": 0.2}),
        ("feature_similarity", {"idf": True}),
        ("filter", {"rank": 10}),
        ("filter", {"rank": 10, "order": 5, "flatness": 1.5, "power": 0.4, "low_power": 0.2}),
    ],
)
@pytest.mark.parametrize("shape", [(20, 30), (30, 20)])
def test_closed_form(name, options, shape, device):
    if find_model(name).task == "link":
        data = tiny_network()
        matrix = (dense_adjacency(data.train, data.nodes) > 0).double().numpy()
        matrix = data.features.toarray() if name == "feature_similarity" else matrix
    else:
        data, matrix = tiny_interactions(*shape), np.zeros(shape)
        matrix[tuple(data.train.T)] = 1
    model = make_trainer(name, data, device, **options).model
    scores = model.scorer().columns(torch.arange(len(matrix), device=device)).T.cpu()
    assert scores.numpy() == pytest.approx(CLOSED_FORMS[name](matrix, model.params), abs=1e-5)


def test_itemknn_keeps_each_items_nearest():
    data, held = tiny_interactions(), np.zeros((20, 30))
    held[tuple(data.train.T)] = 1
    votes = make_trainer("itemknn", data, neighbours=3).model.scorer().items.toarray().T
    similar = held.T @ held / np.sqrt(np.outer(*[held.sum(0).clip(1)] * 2))
    np.fill_diagonal(similar, 0)
    assert np.sort(votes)[:, -4:] == pytest.approx(np.sort(similar)[:, -4:] * [0, 1, 1, 1])
