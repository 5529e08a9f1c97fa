"""The flags that say which data to read and how, for every command."""

import argparse
from typing import Any

# By field of `Source`, which checks the values.
FLAGS = {
    "features": ("FILE", "node features for a link model: a table, JSON lists or an array"),
    "id_column": ("NAME|N", "the column of --features that holds the nodes"),
    "columns": ("ROLES", "in order, as item,user,rating,time; or by name, as user=who,item=what"),
    "header": ("", "whether the first row names the columns"),
    "layout": ("KIND", "table (a pair a line), lists (a user, then items), baskets or matrix"),
    "separator": ("TEXT", "such as ';', '::', tab or space"),
    "encoding": ("NAME", "such as cp1251; UTF-8, UTF-16 and Windows-1252 need no flag"),
    "sheet": ("NAME", "which sheet, zipped file, matrix or split, where there are several"),
    "date_order": ("dmy|mdy", "how to read dates such as 01/02/2024"),
    "events": ("KIND,KIND", "the kinds of event that count, such as purchase,cart"),
    "min_rating": ("X", "keep rows rated X or more"),
    "k_core": ("N", "keep users and items, or nodes, that have N pairs or more"),
    "split": ("KIND", "random, user, time, latest or leave-one-out (default: time, given times)"),
    "bipartite": ("", "whether a graph has two sides, such as drugs and targets"),
    "non_edges": ("KIND", "uniform, or matched to the held-out edges in nodes with no other edge"),
    "scale_features": ("", "put each feature column on a scale of 0 to 1 (default: yes)"),
    "ratios": ("A/B/C", "train, validation and test shares (default: 80/10/10)"),
    "split_seed": ("N", "decides the split (default: 0)"),
}


def add_data_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading and splitting the data")
    for name, (metavar, text) in FLAGS.items():
        kind: dict[str, Any] = {"metavar": metavar}
        if not metavar:
            kind = {"action": argparse.BooleanOptionalAction}
        group.add_argument(f"--{name.replace('_', '-')}", help=text, **kind)


def reading_from(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in FLAGS}
