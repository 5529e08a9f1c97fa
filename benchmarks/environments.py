"""Each peer's own Python environment, made on first use."""

import shutil
import subprocess
import sys
from pathlib import Path

_PEERS = {
    "recbole": (
        "python3.11",
        "torch==2.13.0 recbole==1.2.1 setuptools<81 numpy<2 pandas<3 scipy<1.13",
    ),
    "irspack": ("python3.11", "irspack==0.5.2 optuna pandas"),
    "implicit": ("python3.11", "implicit==0.7.3"),
    "warprec": ("python3.12", "warprec[graph]==2.2.8 ray[default]"),
}


def python_for(contender: str, folder: Path) -> str:
    if contender not in _PEERS:
        return sys.executable
    base, packages = _PEERS[contender]
    home = folder.resolve() / contender
    if not (home / "ready").exists():
        if not shutil.which(base):
            raise SystemExit(f"{contender} needs {base} on the PATH")
        subprocess.run([base, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "-q", *packages.split()], check=True)
        (home / "ready").touch()
    return str(home / "bin/python")
