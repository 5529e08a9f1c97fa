import re
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def config():
    """As `ray up` would see it, with Ray's defaults filled in; nothing is asked of AWS."""
    from ray.autoscaler._private.util import prepare_config

    return prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))


def test_fits_rays_schema(config):
    from ray.autoscaler._private.util import validate_config

    validate_config(config)
    assert config["provider"]["type"] == "aws"
    assert config["head_node_type"] in config["available_node_types"]


def test_a_cpu_head_and_autoscaling_spot_gpus(config):
    nodes = dict(config["available_node_types"])
    assert nodes.pop(config["head_node_type"])["resources"] == {"CPU": 0}
    (worker,) = nodes.values()
    assert worker["resources"]["GPU"] >= 1
    assert worker["min_workers"] < worker["max_workers"]
    assert worker["node_config"]["InstanceMarketOptions"]["MarketType"] == "spot"


def test_is_closed_to_the_world(config):
    assert not re.search(r"0\.0\.0\.0|::/0|latest|\.dev0", str(config))
    # For a node without groups of its own, Ray makes one with SSH open to all.
    assert all(
        n["node_config"]["SecurityGroupIds"] for n in config["available_node_types"].values()
    )
    for role in ("head", "worker"):
        (start,) = (line for line in config[f"{role}_start_ray_commands"] if "ray start" in line)
        assert "RAY_AUTH_MODE=token" in start
        assert "--disable-usage-stats" in start
    assert "~/.ray/auth_token" in config["file_mounts"]


def test_pins_agree_with_the_project(config):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    allowed = {r.name: r.specifier for r in map(Requirement, project["dependencies"])}
    for role in ("head", "worker"):
        commands = " ".join(config[f"{role}_setup_commands"])
        pins = dict(re.findall(r"([\w-]+)(?:\[[\w,]+\])?==([\d.]+)", commands))
        for name in ("ray", "optuna", "torch", "torch-geometric"):
            assert pins[name] in allowed[name]
        assert pins["ray"].split(".")[:2] == version("ray").split(".")[:2]
