"""Runs every example in the README and docs/, on small files and a small budget."""

import importlib
import re
import shlex
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from search import api
from search.storage.best import Best
from tests import made_up
from trainables.data.datasets.synthetic import sample_interactions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    """Those marked `elsewhere` need other machines, or data sets and hours."""
    found = re.findall(r"^```(.*?)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(kind, text) for kind, text in found if not kind.endswith(" elsewhere")]


@pytest.fixture
def users_folder(command, monkeypatch, clock):
    table = sample_interactions(80, 60).apply(lambda ids: ids.str[1:])
    table = table.assign(rating=np.resize([5, 4, 5, 2], len(table)))
    table.to_csv("ratings.csv", index=False)
    table[50:].to_csv("newer.csv", index=False)
    log = made_up.fashions()
    log[:-300].to_csv("log.csv", index=False)
    log.to_csv("next-log.csv", index=False)
    log["item"][-300:].drop_duplicates().to_csv("stock.csv", index=False)
    rng = np.random.default_rng(0)
    np.savetxt("edges.txt", rng.integers(60, size=(300, 2)), "%d")
    pd.DataFrame(rng.random((60, 4)), columns=[*"abcd"]).rename_axis("id").to_csv("nodes.csv")
    Path("pairs.csv").write_text("source,target\n1,2\n5,9\n")

    def briefly(options, checked=api.checked):
        options = checked(options)
        if "trials" in options:
            options["trials"] = 3
        return options | {"set": {"epochs": 2, **options.get("set", {})}}

    clock.tick = 0.5  # so that `--time 10m` takes a second or two
    monkeypatch.setattr(api, "checked", briefly)


def serves_the_study(words):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    program = Path(sys.executable).with_name(words[0])
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen([program, *words[1:], "--port", str(port)]) as server:
        try:
            while server.poll() is None:
                with suppress(OSError):
                    return (
                        b"graphtune" in direct.open(f"http://127.0.0.1:{port}/api/studies").read()
                    )
                time.sleep(0.1)
        finally:
            server.kill()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_the_examples_run(page, users_folder, command):
    for kind, text in blocks(page):
        if file := re.match(r"# (\S+\.(py|yaml))\n", text):
            Path(file[1]).write_text(text)
            continue
        if kind == "python":
            exec(text, {})
            continue
        assert kind == "bash"
        # With no data on the machine, the bare command takes the sample.
        for line in re.split(
            r"\n| && ",
            text.strip().replace("\\\n", "").replace("movielens-small", "sample-synthetic"),
        ):
            words = shlex.split(line)
            if words[0] == "optuna-dashboard":
                assert serves_the_study(words)
            elif words[0] != "pip" and words != ["python", "-m", "pytest"]:  # CI runs those
                if words[0] == "graphtune":
                    words[:2] = "python", "-m", f"search.{words[1]}"
                assert words[:2] == ["python", "-m"]
                code, _, err = command(importlib.import_module(words[2]), shlex.join(words[3:]))
                assert code == 0, (line, err)
    if page.name == "weekly.md":
        assert_the_week_is_served()


def assert_the_week_is_served():
    top, log, stock = (pd.read_csv(f"{name}.csv") for name in ("top", "next-log", "stock"))
    assert top.groupby("user").size().to_dict() == dict.fromkeys(log.user, 20)
    assert top["item"].isin(stock["item"]).all() and top.merge(log).empty
    assert (top["item"] == "hit9_0").any()  # which the tuning never saw


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles}


def test_the_files_and_names_of_the_architecture_page_exist():
    code = {p.relative_to(ROOT).as_posix(): p for p in ROOT.glob("[bst]*/**/*.py")}
    text = " ".join(file.read_text() for file in code.values())
    for name in re.findall(r"`([\w/.-]+)`", (ROOT / "docs" / "architecture.md").read_text()):
        if name.endswith(".py"):
            assert any(f"/{path}".endswith(f"/{name}") for path in code), name
        elif name.endswith("/"):
            assert (ROOT / name).is_dir(), name
        elif name[0].isupper():
            assert all(re.search(rf"\b{part}\b", text) for part in name.split(".")), name


@pytest.mark.parametrize("file", sorted(ROOT.glob("configs/*.yaml")), ids=lambda file: file.name)
def test_kept_configurations_are_valid(file, samples):
    recipe = Best.read(file).recipe(file.parent)
    task = "link" if recipe.metric == "auc" else "recommend"
    assert recipe.build(samples[task].training).params.model_dump().items() >= recipe.params.items()
