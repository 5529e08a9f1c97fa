"""Names stay text in every form of the table."""

import csv
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt

from search import api
from tests.without_ray import without_ray
from trainables.data.datasets.synthetic import sample_interactions

DATA = ["=1+1 | **b** _i_ [x](y) <b>&amp;", r"\input{gone} 50% $^~#", "café -- 東京 ę"]
MODEL = "[*_a`b`_]<i>&{"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    (file := folder / f"{MODEL}.py").write_text("from trainables.models.mf import MF as MODEL")
    data, fixed = dict.fromkeys(DATA, sample_interactions(120, 150)), {"epochs": 1}
    with without_ray():
        return api.compare(
            ["ease", file], data, trials=1, seeds=2, set=fixed, out=folder / "out"
        ).folder


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if (tag, name) == ("a", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def test_markdown(out):
    parser = MarkdownIt().enable(["table", "strikethrough"])
    page = Page(parser.render((out / "table.md").read_text()))
    assert page.tags == {"table", "thead", "tbody", "tr", "th", "td", "strong", "p"}
    assert {MODEL, *(f"{name} recall@20" for name in DATA)} <= set(page.texts)
    assert all(name in page.texts[-2] for name in DATA)  # the protocol


def test_the_report(out):
    page = Page((out / "report.html").read_text())
    assert not page.tags & {"b", "i", "script"} and {MODEL, *DATA} <= set(page.texts)
    assert len(page.links) == 6 and all((out / unquote(link)).is_file() for link in page.links)


def test_a_spreadsheet_runs_nothing(out):
    with (out / "table.csv").open() as file:
        assert {row["data"] for row in csv.DictReader(file)} == {f"'{DATA[0]}", *DATA[1:]}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize("file", ["table.tex", "paper.tex"])
def test_the_latex_compiles_alone_and_in_a_paper(file, out, tmp_path):
    text = Path(shutil.copy(out / "table.tex", tmp_path)).read_text()
    assert text.count(r"\textbf{0.") == 6 and r"$^\dagger$" in text
    assert r"\textbackslash{}input\{gone\} 50\%" in text and "café -{}- (U+6771)" in text
    paper = r"\documentclass{article}\begin{document}\input{table}\typeout{GOES ON}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    line = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", file]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "Output written" in done.stdout, done.stdout
    assert ("GOES ON" in done.stdout) == (file == "paper.tex")
