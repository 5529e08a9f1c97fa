"""The served model has every row, and gives everyone a list that follows from theirs."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

from search import api, recommend, train
from tests import made_up
from tests.helpers import make_trainer, random_pairs, tiny_interactions
from tests.reading import read
from trainables.data.datasets.synthetic import sample_interactions
from trainables.models import find_model
from trainables.training.fold_in import fold_in
from trainables.training.served import give_back
from trainables.training.trainer import Recipe

QUICK = {"trials": 1, "confirm_seeds": 0, "baselines": False}
TRAINED = {"embedding_dim": 16, "epochs": 60, "lr": 0.05, "l2": 1e-3}


def lists_of(folder, k=10, **options):
    return api.load(folder, **options).recommend(k=k).groupby("user")["item"].agg(set)


@pytest.mark.parametrize("model", ["itemknn", "mf"])
@pytest.mark.parametrize("reading", [{"min_rating": 4}, {}], ids=["rating", "label"])
def test_no_list_holds_a_row_of_the_file_even_a_dropped_one(model, reading, no_ray):
    table = made_up.dislikes()
    given = table if reading else table.assign(rating=table.rating // 5)
    fixed = {"epochs": 2} if model == "mf" else {}
    lists = api.search(model, given, reading=reading, set=fixed, **QUICK).load().recommend(k=10)
    assert len(lists) == 2000
    assert lists.merge(table, left_on=["user", "item"], right_on=["user_id", "item_id"]).empty


def test_a_file_that_differs_only_in_dropped_rows_is_exported_again(no_ray):
    table, options = made_up.dislikes(), {"reading": {"min_rating": 4}, **QUICK}
    api.search("itemknn", table[table.rating > 1], **options)
    lists = api.search("itemknn", table, **options).load().recommend(k=10)
    assert lists.merge(table, left_on=["user", "item"], right_on=["user_id", "item_id"]).empty


@pytest.mark.parametrize("reading", [{"split": "time"}, {"k_core": 3, "split": "time"}])
def test_the_export_knows_everyone_and_is_what_training_on_every_row_gives(reading, no_ray):
    table = made_up.newcomers()
    found = api.search("popularity", table, reading=reading, **QUICK)
    counts = table.item_id.value_counts()
    counts = counts[counts >= reading.get("k_core", 0)]
    saved = np.load(found.folder / "embeddings.npz")
    assert dict(zip(saved["item_ids"], saved["items"][:, 0], strict=True)) == counts.to_dict()
    assert set(lists_of(found.folder).index) == set(saved["user_ids"]) == set(table.user_id)
    assert json.loads((found.folder / "ids.json").read_text())["users"] == [*saved["user_ids"]]


@pytest.mark.parametrize("model", ["lightgcn", "ease", "auto"])
@pytest.mark.parametrize("refit", [False, True])
def test_the_tested_model_stays_and_gives_the_test_score(model, refit, command):
    table = pd.concat([sample_interactions(60, 80), made_up.noise(80, 80, 150)])
    fixed = {} if model == "ease" else {"embedding_dim": 8, "epochs": 16}
    found = api.search(model, table, set=fixed, refit=refit, **QUICK | {"trials": 4})
    ids = json.loads((found.folder / "ids.json").read_text())
    test = pd.DataFrame(np.load(found.folder / "data.npz")["test"], columns=["user", "item"])
    lists = lists_of(found.folder, 20, tested=True)
    hits = [ids["items"][i] in lists.get(ids["users"][u], ()) for u, i in test.to_numpy()]
    assert found.test["recall@20"] == pytest.approx(
        pd.Series(hits).groupby(test.user).mean().mean()
    )
    assert json.loads(command(train, f"{found.folder} --json")[1])["test"] == found.test
    served, tested = (command(recommend, f"{found.folder}{flag}")[1] for flag in ("", " --tested"))
    assert served != tested


def write_parts(folder, table):
    """The users with a single row are in validation alone, and test has ids of its own."""
    folder.mkdir()
    single = table.user.str.startswith("s")
    table[~single].drop(table.index[:500:10]).to_csv(folder / "train.csv", index=False)
    table[single].to_csv(folder / "valid.csv", index=False)
    own = pd.DataFrame({"user": ["only test", "u1"], "item": ["hit0", "only test"]})
    pd.concat([table[:500:10], own]).to_csv(folder / "test.csv", index=False)
    return folder


@pytest.mark.parametrize("model", ["lightgcn", "itemknn", "filter"])
@pytest.mark.parametrize("given", [False, True], ids=["file", "folder"])
def test_a_user_with_one_row_gets_a_list_that_follows_from_it(model, given, no_ray, tmp_path):
    table = made_up.single_rows()
    data = write_parts(tmp_path / "parts", table) if given else table
    # Nobody could be tuned on in that folder, had validation no user with a history.
    if given:
        with (data / "valid.csv").open("a") as file:
            file.write("".join(f"u{user},i{user % 10}_29\n" for user in range(100, 200)))
    fixed = {"lightgcn": TRAINED, "filter": {"rank": 12}}.get(model, {})
    lists = lists_of(api.search(model, data, set=fixed, **QUICK).folder)
    assert set(lists.index) == set(table.user)
    tastes = [
        np.mean([item.startswith((f"i{user % 10}_", "hit")) for item in lists[f"s{user}"]])
        for user in range(280)
    ]
    assert np.mean(tastes) > 0.9
    assert np.mean([len(lists[f"s{n}"] & lists[f"s{n + 20}"]) for n in range(260)]) > 8
    # Whoever shares no item with anybody gets what is popular.
    popular = set(table["item"].value_counts().index[:40])
    assert np.mean([len(lists[f"lone{user}"] & popular) for user in range(20)]) > 8


def test_where_a_model_has_no_more_to_say_popular_items_follow(no_ray):
    table = made_up.single_rows()
    found = api.search("itemknn", table, set={"neighbours": 1}, **QUICK)
    rows = found.load().recommend(["s5"], k=6)
    counts = table["item"].value_counts()
    assert (rows.score > 0).tolist() == [True] + [False] * 5
    assert counts[rows["item"][1:]].tolist() == counts.drop(["i5_1", rows["item"][0]])[:5].tolist()


@pytest.mark.parametrize("name", ["lightgcn", "ngcf", "mf", "xsimgcl"])
def test_folding_in_places_new_users_by_their_rows(name, tmp_path):
    table = made_up.single_rows()
    late = table.user.str.startswith("s") * 10**6
    table = table.assign(
        timestamp=10**9 + late + np.random.default_rng(0).integers(999, size=len(late))
    )
    dataset = read(tmp_path, table.to_csv(index=False), split="time")
    trainer = make_trainer(name, dataset.training, **TRAINED)
    trainer.train(120)
    recipe = Recipe(model=name, params=TRAINED, metric="recall@20", seed=0)
    weights = trainer.model.weights_copy()
    served = give_back(
        recipe, dataset, weights=weights, steps=120, refit=True, device="cpu", cut=lambda: True
    )
    assert served.method == "fold-in"
    ids = {side: np.array(names) for side, names in dataset.all_ids.items()}
    scores = pd.DataFrame(served.vectors[0] @ served.vectors[1].T, ids["users"], ids["items"])
    best = [scores.loc[f"s{user}"].nlargest(5).index for user in range(280)]
    own = [top.str.startswith((f"i{user % 10}_", "hit")).mean() for user, top in enumerate(best)]
    assert np.mean(own) > 0.8


def test_without_time_to_train_on_every_row_they_are_folded_in_until_there_is(no_ray, monkeypatch):
    options = {"set": {"embedding_dim": 8, "epochs": 4}, **QUICK}
    with monkeypatch.context() as patch:
        patch.setattr("search.selection.cost.CostModel.on_every_row", lambda *_: 600)
        hasty = api.search("lightgcn", made_up.newcomers(), time=500, **options)
    assert hasty.summary["served"]["method"] == "fold-in"
    assert "s more --time has room for that" in " ".join(hasty.verdict)
    later = api.search("lightgcn", made_up.newcomers(), time=600, **options)
    assert (later.summary["served"]["method"], later.test) == ("refit", hasty.test)
    assert later.summary["test_looks"] == 1


def test_a_link_model_is_served_with_every_edge(no_ray):
    edges = pd.DataFrame(random_pairs(60, 60, 300), columns=["source", "target"]).query(
        "source < target"
    )
    saved = np.load(api.search("degree", edges, **QUICK).folder / "embeddings.npz")
    degrees = edges.stack().astype(str).value_counts()
    assert (saved["nodes"][:, 0] - 1).tolist() == degrees[saved["node_ids"]].tolist()


@pytest.mark.parametrize("model", ["gcn", "adamic_adar"])
@pytest.mark.parametrize("shared_ids", [False, True])
def test_new_links_join_the_two_sides(model, shared_ids, no_ray):
    table = made_up.noise(90, 30, 600)
    if shared_ids:
        table = table.apply(lambda ids: ids.str[1:])
    fixed = {"epochs": 3} if "epochs" in find_model(model).Params.model_fields else {}
    fitted = api.search(model, table, set=fixed, **QUICK).load()
    links = fitted.recommend(k=5)
    assert links.merge(table).empty
    if shared_ids:
        assert set(links.user) == set(table.user) and set(links["item"]) <= set(table["item"])
    else:
        assert set(links.user) == {*table.user, *table["item"]}
        assert (links.user.str[0] != links["item"].str[0]).all()
    again = fitted.score(links[["user", "item"]])
    assert again.score.tolist() == pytest.approx(links.score.tolist(), abs=1e-4)


def test_every_table_with_a_row_a_node_is_folded_in_by_its_nodes():
    before = tiny_interactions()
    after = before.including(np.array([[before.users, 3]], np.int32))
    weights = {"extra": torch.rand(50, 2, 3), "bias": torch.rand(30), "layer": torch.rand(4, 4)}
    fresh = weights | {"extra": torch.zeros(51, 2, 3)}
    folded = fold_in(weights, fresh, before, after)
    assert torch.equal(folded["extra"][21:-1], weights["extra"][20:-1])
    assert torch.equal(folded["extra"][20], weights["extra"][23])
    assert all(torch.equal(folded[name], weights[name]) for name in ("bias", "layer"))
    with pytest.raises(ValueError, match="nothing can be folded in"):
        fold_in({"by_pair": torch.rand(80)}, {"by_pair": torch.rand(83)}, before, after)


def test_no_list_holds_an_event_of_a_kind_that_was_left_out(no_ray):
    table = made_up.dislikes()
    log = table.assign(event=table.pop("rating").map({5: "purchase", 1: "remove_from_cart"}))
    lists = api.search("itemknn", log, reading={"events": "purchase"}, **QUICK).load().recommend()
    assert lists.merge(log, left_on=["user", "item"], right_on=["user_id", "item_id"]).empty
