"""table.tex, which needs no package, and compiles alone as well as inside a paper."""

import re
import unicodedata

from search.comparison.layout import Entry, Layout

_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    # After a row's end these would be its options, and after ! or ? a backtick is a ligature.
    "[": "{[}",
    "*": "{*}",
    "`": "{}`",
}
# pdfLaTeX's default fonts have the Latin letters with these accents, and a few more.
_ACCENTS, _LETTERS = "\u0300\u0301\u0302\u0303\u0306\u0308\u030a\u030b\u030c\u0327", "ßæÆœŒøØłŁ"

# LaTeX lets \@nodocument be \relax once a document has begun.
_OPENING = r"""% \input this file in a paper, or compile it alone.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\graphtuneend{}
\else
  \documentclass{article}
  \def\graphtuneend{\end{document}}
  \begin{document}
\fi"""


def as_latex(scores: Layout, budgets: Layout, protocol: str) -> str:
    tables = (
        _table(scores, r"Test scores. The best is in bold; $\dagger$ is significantly behind it."),
        _table(budgets, "The search that each model had."),
    )
    return "\n\n".join([_OPENING, *tables, _text(protocol), r"\graphtuneend"]) + "\n"


def _table(layout: Layout, caption: str) -> str:
    width = len(layout.columns)
    head = [
        ["", *(rf"\multicolumn{{{width}}}{{c}}{{{_text(name)}}}" for name in layout.data)],
        ["Model", *map(_text, layout.columns * len(layout.data))],
    ]
    body = [[_text(model), *map(_entry, line)] for model, line in layout.lines.items()]
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering\footnotesize",
            rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{l{'c' * width * len(layout.data)}}}",
            *(r"\hline", *map(_line, head), r"\hline", *map(_line, body), r"\hline"),
            r"\end{tabular}",
            r"\end{table}",
        ]
    )


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _entry(entry: Entry) -> str:
    text = rf"\textbf{{{entry.text}}}" if entry.bold else entry.text
    spread = rf"{{\tiny\,$\pm$\,{entry.spread}}}" if entry.spread else ""
    return text + r"$^\dagger$" * entry.behind + spread


def _text(text: str) -> str:
    plain = unicodedata.normalize("NFC", " ".join(text.split()))
    return re.sub("-(?=-)", "-{}", "".join(map(_character, plain)))


def _character(character: str) -> str:
    """One that would stop pdfLaTeX is shown by its code."""
    if " " <= character <= "~":
        return _ESCAPES.get(character, character)
    accents = unicodedata.normalize("NFD", character)[1:]
    accented = character < "\u0180" and len(accents) == 1 and accents in _ACCENTS
    return character if accented or character in _LETTERS else f"(U+{ord(character):04X})"
