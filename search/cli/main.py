"""`graphtune NAME ...`, which is the same as `python -m search.NAME ...`."""

import importlib
import sys
from importlib.metadata import version

from trainables.errors import unknown

COMMANDS = ("run", "train", "data", "recommend", "report", "compare")


def main() -> int:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in COMMANDS:
        return importlib.import_module(f"search.{name}").main(arguments, f"graphtune {name}")
    if name == "--version":
        print(f"graphtune {version('graphtune')}")
    elif name in ("-h", "--help"):
        print("usage: graphtune COMMAND ...\n\ncommands, each with its own --help:")
        for command in COMMANDS:
            print(f"  {command:<10} {importlib.import_module(f'search.{command}').__doc__}")
    else:
        print(f"error: {unknown('command', name, COMMANDS)}", file=sys.stderr)
        return 2
    return 0
