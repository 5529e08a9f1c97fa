"""Each model against its paper's equations, written densely: values and gradients."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch_geometric.nn import GCNConv, LGConv

from tests.helpers import dense_adjacency, make_trainer, tiny_interactions, tiny_network, to_dense
from trainables import dropout as dropout_module
from trainables.models import model_names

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
    return torch.stack(layers).mean(0)


def ngcf(weights, graph, params, drop):
    state = weights["embedding"]
    blocks = [state]
    for k in range(params.layers):
        w1, w2, bias = (weights[f"layers.{k}.{name}"] for name in ("w1", "w2", "bias"))
        side = graph @ state
        state = drop(F.leaky_relu((side + state) @ w1 + (side * state) @ w2 + bias, 0.2))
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
    assert {*DENSE_RECOMMENDERS, "gcn"} == set(model_names())


@pytest.mark.parametrize("name", DENSE_RECOMMENDERS)
@pytest.mark.parametrize("layers", [0, 1, 3])
@pytest.mark.parametrize("batch_size", [3, 64], ids=["few rows", "all rows"])
@pytest.mark.parametrize("options", [{}, {"dropout": 0.3, "edge_dropout": 0.4, "self_loops": True}])
def test_recommender(name, layers, batch_size, options, masks, device, monkeypatch):
    monkeypatch.setattr("trainables.models.ngcf._CHUNK_ROWS", 16)
    data = tiny_interactions()
    settings = {"dropout": 0, "embedding_dim": 6, "l2": 0.3, "layers": layers} | options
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


def test_adam_is_torchs():
    trainer = make_trainer("ngcf", tiny_interactions(), lr=0.01)
    twins = [w.detach().clone().requires_grad_() for w in trainer.model.parameters()]
    reference = torch.optim.Adam(twins, lr=0.01)
    for _ in range(3):
        trainer.model.backward(next(trainer.model.batches()))
        for twin, weight in zip(twins, trainer.model.parameters(), strict=True):
            twin.grad = weight.grad.clone()
        trainer.optimizer.step()
        reference.step()
    assert_close(list(trainer.model.parameters()), twins)
