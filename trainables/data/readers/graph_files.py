"""Graph formats, which NetworkX reads, as tables of edges."""

import re
from typing import Any

import pandas as pd

from trainables.data.readers.archive import reading_as, require_room
from trainables.data.readers.cells import Cells, as_rows

# How each format begins, and the memory that it takes for each byte.
_FORMATS = {
    "GraphML": (rb"\s*<.{0,2000}?graphml\b", 32),
    "GML": (rb'(\s*(#|\w+\s+["\d])[^\n]*\n){0,20}\s*graph\s*\[', 32),
    "Pajek": (rb"(\s*%[^\n]*\n)*\s*\*(network|vertices)\b", 64),
    "a NetworkX edge list": (rb"(#[^\n]*\n)*[^\s,;]+ [^\s,;]+ \{'", 40),
}


def graph_format(text: bytes) -> str | None:
    starts = {form: start for form, (start, _) in _FORMATS.items()}
    return next((f for f in starts if re.match(starts[f], text[:9999], re.I | re.S)), None)


def read_graph(name: str, text: bytes, form: str) -> Cells:
    require_room(len(text) * _FORMATS[form][1], name)
    with reading_as(form, name):
        graph = _parse(text.decode(), form)
        edges = list(graph.edges(data=True))
        # Writers leave out a value that is the default.
        usual = {"weight": 1, **graph.graph.get("edge_default", {})}
        extras = pd.DataFrame([edge[2] for edge in edges], dtype=object).fillna(usual)
        ends = ([str(edge[end]) for edge in edges] for end in (0, 1))
        rows = as_rows([*ends, *(column.astype(str) for _, column in extras.items())])
    cells = Cells((name,), rows, form, header=["source", "target", *map(str, extras)])
    cells.undirected = not graph.is_directed()
    if alone := sum(not degree for _, degree in graph.degree):
        cells.notes.append(f"{alone:,} nodes of {name} have no edge, and count only with features")
    return cells


def _parse(text: str, form: str) -> Any:
    import networkx as nx

    if form == "GraphML":
        if "<!ENTITY" in text:
            raise ValueError("it declares XML entities, which are never expanded")
        return nx.parse_graphml(text)
    if form == "GML":
        # Many files repeat an edge, which NetworkX takes only in a multigraph.
        text = (
            text
            if "multigraph" in text
            else re.sub(r"graph\s*\[", r"\g<0> multigraph 1 ", text, count=1)
        )
        graph = nx.parse_gml(text, label=None)
        labels = nx.get_node_attributes(graph, "label")
        named = len(set(map(str, labels.values()))) == len(graph)
        return nx.relabel_nodes(graph, labels) if named else graph
    if form == "Pajek":
        return nx.parse_pajek(_plain_pajek(text))
    return nx.parse_edgelist(text.splitlines(), create_using=nx.MultiDiGraph)


def _plain_pajek(text: str) -> list[str]:
    """NetworkX wants a line for each vertex, and would take any later heading for an edge."""
    lines = [line for line in map(str.strip, text.splitlines()) if line and line[0] != "%"]
    start, edges, *later = (n for n, line in enumerate(lines) if re.match(r"\*(?i:[^n])", line))
    headings = [lines[n].split()[0].lower() for n in (edges, *later)]
    if other := set(headings) - {"*edges", "*arcs", *(() if later else ["*matrix"])}:
        raise ValueError(f"save it with only *Edges or *Arcs, and no {min(other)}")
    count, vertices = int(lines[start].split()[1]), lines[start + 1 : edges]
    require_room(count * 1000, "its vertices")
    labels = {re.match(r'\S+\s*("[^"]*"|\S*)', line)[1] for line in vertices}  # type: ignore[index]
    if len(labels - {""}) != count:  # nodes are known by their labels only if each has its own
        vertices = [f"{node} {node}" for node in range(1, count + 1)]
    body = [line for line in lines[edges:] if line[0] != "*"]
    return [f"*vertices {count}", *vertices, headings[-1], *body]
