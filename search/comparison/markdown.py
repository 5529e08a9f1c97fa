"""table.md."""

import re

from search.comparison.layout import Entry, Layout

# An underscore inside a word is no markup. Colons, dots and at signs can make an address a link.
_MARKUP = re.compile(
    r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|@(?=[\w-]+\.[^\W\d])"
)


def as_markdown(scores: Layout, budgets: Layout, protocol: str) -> str:
    return "\n\n".join([_table(scores), _table(budgets), _text(protocol)]) + "\n"


def _table(layout: Layout) -> str:
    head = ["Model", *(_text(f"{data} {name}") for data in layout.data for name in layout.columns)]
    body = [[_text(model), *map(_entry, line)] for model, line in layout.lines.items()]
    widths = [max(3, *map(len, column)) for column in zip(head, *body, strict=True)]
    lines = [head, ["-" * width for width in widths], *body]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _entry(entry: Entry) -> str:
    text = f"**{entry.text}**" if entry.bold else entry.text
    return text + f" ± {entry.spread}" * bool(entry.spread) + " †" * entry.behind


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
