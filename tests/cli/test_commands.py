"""The commands, as far as they go without Ray."""

import json
import subprocess
import sys

import pytest

from search import data, run, train
from search.cli.main import COMMANDS
from search.cli.main import main as cli_main
from search.config.space import Space
from search.execution import cluster
from search.storage.files import read_yaml
from search.storage.folder import claim
from trainables.errors import InputError
from trainables.models.ngcf import NGCFParams
from trainables.params import Choice, Range


@pytest.fixture(autouse=True)
def never_on_ray(no_ray, monkeypatch):
    monkeypatch.setattr(cluster, "running_ray", lambda address: pytest.fail("Ray was started"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "--model is required"),
        ("--model ngfc", "Did you mean 'ngcf'?"),
        ("--model ngcf --set embeding_dim=8", "Did you mean 'embedding_dim'?"),
        ("--model gcn --set temperature=8", "unknown parameter 'temperature'"),
        ("--model gcn --set layers=0", "layers='0' is not valid"),
        ("--model ngcf --set dropout=1", "less than 1"),
        ("--model ngcf --set lr=nan", "finite"),
        ("--model ngcf --set lr", "not NAME=VALUE"),
        ("--model ngcf --metric recal@10", "Did you mean 'recall@10'?"),
        ("--model gcn --metric accuracy", "Choose from: auc"),
        ("--model ngcf --data missing.csv", "no such file"),
        ("--model ngcf --data movielens", "Did you mean 'movielens-small'?"),
        ("--model ngcf --data movielens-small", "not on this machine"),
        ("--model ngcf --data cora", "does not suit"),
        ("--model ngcf --space missing.yaml", "cannot read missing.yaml"),
        ("--model ngcf --time soon", "such as 90s"),
        ("--model ngcf --trials 0", "--trials"),
        ("--model ngcf --data sample --ratios 80/20", "three numbers"),
        ("--model ngcf --data sample --split weekly", "'leave-one-out'"),
        ("--model ngcf --data sample --split time", "has no times"),
        ("--model gcn --data sample --split user", "at random or by time"),
        ("--model ngcf --data sample --k-core 500", "too little data"),
        ("--model ngcf --seed -1", "--seed"),
        ("--model ngcf,gcn", "gcn is a link model"),
        ("--model ngcf,auto", "cannot stand in a list"),
        ("--model atuo", "Did you mean 'auto'?"),
        ("--model blend", "unknown model"),
        ("--model missing.py", "cannot read the model file"),
        ("--model ngcf,mf --set lightgcn.lr=0.1", "unknown model of this search"),
        ("--model ngcf,mf --set mf.layers=1", "unknown parameter 'layers'"),
        ("--model ngcf --warm-start nowhere", "not the output folder of a search"),
        ("--model ngcf --confirm-seeds -1", "--confirm-seeds"),
        ("--model ngcf --gpus-per-trial 2", "--gpus-per-trial"),
        ("--model ngcf --gpus-per-trial nan", "--gpus-per-trial"),
        ("--model ngcf --address ray://head:10001", "not the HOST:PORT"),
        ("--model ngcf --cpus-per-trial 9999", "asks for 9999 cores"),
    ],
)
def test_bad_input_is_refused_before_ray(line, message, command, tmp_path):
    code, out, err = command(run, line)
    assert (code, out) == (2, "")
    assert message in err.splitlines()[-1]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("lr: {low: 0.1, high: 0.01}", "is empty"),
        ("layers: []", "is empty"),
        ("l2: {low: 0, high: 1, log: true}", "must start above 0"),
        ("lr: {low: 0.1}", "both low and high"),
        ("lr: {low: 0.1, hihg: 1}", "Did you mean 'high'"),
        ("lr: {low: 0.1, high: 1, log: perhaps}", "log='perhaps'"),
        ("layers: {low: 1.5, high: 3}", "integer"),
        ("sampling: {low: users, high: pairs}", "not a number"),
        ("layer: [1]", "Did you mean 'layers'"),
        ("lr: [", "not valid YAML"),
        ("- lr", "name: value"),
    ],
)
def test_a_bad_space_is_refused(content, message, tmp_path):
    (tmp_path / "space.yaml").write_text(content)
    with pytest.raises(InputError, match=message):
        Space.build(NGCFParams, read_yaml(tmp_path / "space.yaml"))


def test_space_replaces_ranges_and_set_fixes(tmp_path):
    file = tmp_path / "space.yaml"
    file.write_text(
        "lr: {low: 1e-3, high: 1e-2, log: true}\nlayers: [1, 2]\nl2: 0\ndropout: [0, .1]"
    )
    space = Space.build(NGCFParams, read_yaml(file) | {"dropout": "0.25"})
    assert space.domains["lr"] == Range(0.001, 0.01, log=True)
    assert space.domains["layers"] == Choice((1, 2))
    assert space.domains["embedding_dim"] == NGCFParams.domains()["embedding_dim"]
    assert (space.fixed["l2"], space.fixed["dropout"]) == (0, 0.25)
    assert not space.fixed.keys() & space.domains.keys()
    assert space.base == NGCFParams(lr=1e-3, layers=2, l2=0, dropout=0.25).model_dump()


@pytest.mark.parametrize("module", [run, train])
def test_a_model_that_cannot_fit_is_refused_with_the_estimate(module, command, monkeypatch):
    monkeypatch.setattr("trainables.memory.total_memory", lambda: 2 * 10**9)
    code, _, err = command(module, "--model ngcf --data sample --set embedding_dim=4096 layers=32")
    assert code == 2
    assert "needs about 4.7 GB, and there are 2.0" in err


def test_data_shows_what_it_understood(command, tmp_path):
    (tmp_path / "likes.csv").write_text("Movie;User;Stars\na;1;5\na;1;4\nb;1;2\nb;2;5\n")
    code, out, _ = command(data, "likes.csv --min-rating 4")
    assert code == 0
    for words in ("user = 'User'", "1 rated below 4, 1 repeated", "50.000%", "too little data"):
        assert words in out
    facts = json.loads(command(data, "likes.csv --json")[1])
    assert (facts["users"], facts["items"], facts["interactions"]) == (2, 2, 3)
    facts = json.loads(command(data, "likes.csv --task link --json")[1])
    assert (facts["nodes"], facts["edges"]) == (4, 3)


def test_a_folder_of_other_files_is_left_alone(command, tmp_path):
    (tmp_path / "best.yaml").write_text("mine")
    code, _, err = command(run, "--model ngcf --data sample --out .")
    assert (code, "holds other files" in err) == (2, True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_a_second_search_cannot_enter_a_running_ones_folder(tmp_path):
    first, second = (claim(tmp_path, {}, {}, {}, {}) for _ in range(2))
    with first, pytest.raises(InputError, match="is running"), second:
        pass


def test_train_prints_one_json_object(command):
    code, out, _ = command(train, "--model gcn --data sample --set epochs=5 lr=0.02 --json")
    result = json.loads(out)
    assert (code, result["epochs"], result["params"]["lr"]) == (0, 5, 0.02)
    assert result["valid"].keys() == {"auc", "ap", "hits@20", "mrr"}
    assert result["test"].keys() == {*result["valid"], "recall@10", "ndcg@10", "coverage@10"}
    assert result["train_seconds"] > 0


def test_train_reports_divergence(command):
    code, out, err = command(train, "--model gcn --data sample --set lr=1e30")
    assert (code, out, "diverged" in err) == (1, "", True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("model: ngcf", "no format_version"),
        ("format_version: 99", "has format 99"),
        ("format_version: 1", "model is missing"),
    ],
)
def test_train_refuses_a_file_it_cannot_trust(content, message, command, tmp_path):
    (tmp_path / "best.yaml").write_text(content)
    code, _, err = command(train, "best.yaml")
    assert (code, message in err) == (2, True)


def test_help_lists_a_models_parameters(command):
    code, out, _ = command(run, "--model ngcf --help")
    assert code == 0
    assert all(name in out for name in NGCFParams.model_fields)


@pytest.mark.parametrize(
    ("line", "absent"),
    [
        ("search.run --help", "torch"),
        ("search.data sample", "torch"),
        ("search.train --model gcn --data sample --set epochs=1", "ray"),
    ],
)
def test_commands_import_only_what_they_need(line, absent):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", *line.split()], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "argparse" in imported, absent in imported) == (0, True, False)


def test_the_graphtune_command_is_the_same_as_the_modules(command, monkeypatch, capsys):
    def graphtune(*words):
        monkeypatch.setattr(sys, "argv", ["graphtune", *words])
        return cli_main(), *capsys.readouterr()

    assert graphtune("data", "sample", "--json") == command(data, "sample --json")
    assert graphtune("run", "--help")[1].startswith("usage: graphtune run")
    assert all(f"  {name} " in graphtune()[1] for name in COMMANDS)
    code, _, err = graphtune("rnu")
    assert (code, "unknown command 'rnu'" in err) == (2, True)
