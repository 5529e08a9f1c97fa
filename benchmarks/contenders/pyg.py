"""PyTorch Geometric: `LightGCN` on a pre-normalised CSR matrix, and the usual `GCNConv` recipe."""

from typing import Any

import torch
from sklearn.metrics import roc_auc_score
from torch.nn.functional import binary_cross_entropy_with_logits, normalize
from torch_geometric.nn import GCNConv, LightGCN
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import negative_sampling, to_torch_csr_tensor, to_undirected

from benchmarks.contenders import Calls, adam_step, endless


def build(model: str, data: dict[str, Any], params: dict[str, Any], device: str) -> Calls:
    return {"lightgcn": _lightgcn, "gcn": _gcn}[model](data, params, device)


def _lightgcn(data: dict[str, Any], params: dict[str, Any], device: str) -> Calls:
    users, items = data["shape"].tolist()
    user, item = torch.tensor(data["train"].T, device=device).long()
    held_user, held_item = torch.tensor(data["valid"].T, device=device).long()
    edges = to_undirected(torch.stack([user, item + users]))
    edges, weights = gcn_norm(edges, num_nodes=users + items, add_self_loops=False)
    graph = to_torch_csr_tensor(edges, weights, users + items)
    net = LightGCN(users + items, params["embedding_dim"], params["layers"], normalize=False)
    net.to(device)
    batches = endless(lambda: torch.randperm(len(user), device=device).split(params["batch_size"]))

    def loss() -> torch.Tensor:
        batch = next(batches)
        negative = torch.randint(items, batch.shape, device=device)
        pairs = torch.stack([user[batch].repeat(2), torch.cat([item[batch], negative]) + users])
        return net.recommendation_loss(*net(graph, pairs).chunk(2), node_id=pairs.unique())

    @torch.no_grad()
    def validate() -> float:
        user_vectors, item_vectors = net.get_embedding(graph).split([users, items])
        held, hits = held_user * items + held_item, 0
        for start in range(0, users, 1024):
            scores = user_vectors[start : start + 1024] @ item_vectors.T
            mine = (user >= start) & (user < start + 1024)
            scores[user[mine] - start, item[mine]] = -torch.inf
            rows = torch.arange(start, start + len(scores), device=device)[:, None]
            hits += int(torch.isin(rows * items + scores.topk(20).indices, held).sum())
        return hits / len(held)

    return adam_step(net, params["lr"], loss), validate


def _gcn(data: dict[str, Any], params: dict[str, Any], device: str) -> Calls:
    x = normalize(torch.tensor(data["features"], device=device), p=1, dim=1)
    train, valid, negatives = (
        torch.tensor(data[part].T, device=device).long() for part in ("train", "valid", "negatives")
    )
    edges, size = to_undirected(train), params["embedding_dim"]
    convs = [GCNConv(x.shape[1], 2 * size, cached=True), GCNConv(2 * size, size, cached=True)]
    net = torch.nn.ModuleList(convs).to(device)

    def scores(positive: torch.Tensor, negative: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        z = net[1](net[0](x, edges).relu(), edges)
        a, b = torch.cat([positive, negative], dim=1)
        return (z[a] * z[b]).sum(1), (
            torch.arange(len(a), device=device) < positive.shape[1]
        ).float()

    def loss() -> torch.Tensor:
        fresh = negative_sampling(edges, len(x), train.shape[1])
        return binary_cross_entropy_with_logits(*scores(train, fresh))

    @torch.no_grad()
    def validate() -> float:
        logits, labels = scores(valid, negatives)
        return roc_auc_score(labels.cpu(), logits.cpu())

    return adam_step(net, params["lr"], loss), validate
