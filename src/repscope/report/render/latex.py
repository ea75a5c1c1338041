"""Tables and figures for a LaTeX document that loads booktabs and graphicx.

Whatever a user named a method, it stays text. A table is fitted to its width from an estimate of
each cell's, in Computer Modern, which is wider than Times.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from repscope.report.data.labels import as_seen, marked, rendered
from repscope.report.render.latex_text import escape_character, escape_formula, needs_unicode_engine
from repscope.report.sections.cells import Cell, Table
from repscope.system.messages import warn

_NARROW, _WIDE = " .,:;[]()|!'-_fijlrt", "mw%+−±<=>@×&#—…≤≥≠≈→←↔∞↑↓"
_POINTS_AN_INCH, _PADDING = 72.27, 3
_MOST_LINES = 56
"""In one float, which must fit a page."""


def table_latex(name: str, table: Table, scale: str, width: float) -> str:
    """At 8 pt, or 7. Then brackets go below their numbers. Then long words wrap, and the columns go
    into blocks, one below another.
    """
    table = _with_footnotes(table)
    columns = list(zip(*table.rows, strict=True))
    words = [all(cell.numbers is None for cell in column) for column in columns]
    keys = table.keys or max(1, [*words, False].index(False))
    for size, measure in ((8, _ems), (7, _ems), (7, _stacked_ems)):
        room, gap = width * _POINTS_AN_INCH / size, 2 * _PADDING / size
        widths = [
            max(*map(measure, column), *(_ems(Cell(word)) for word in heading.split()))
            for heading, column in zip(table.header, columns, strict=True)
        ]
        if sum(widths) + gap * len(widths) <= room:
            break
    else:
        widths = _narrowed(widths, words, keys, room - gap * (keys + 1), gap)
    floats: list[list[str]] = []
    lines = float(_MOST_LINES)
    for block in _blocks(widths, keys, room, gap):
        for rows, height in _pages(table.rows, {index: widths[index] for index in block}):
            lines += height
            if lines > _MOST_LINES:
                floats.append([])
                lines = height
            floats[-1].append(_tabular(table.header, rows, {i: widths[i] for i in block}, words))
    caption = _escaped(f"{table.title}; {scale}. {table.note}".strip())
    heads = [rf"\caption{{{caption}}}\label{{tab:{name}}}\smallskip"]
    heads += [r"\addtocounter{table}{-1}\caption{Continued.}\smallskip"] * (len(floats) - 1)
    font = rf"\fontsize{{{size}}}{{{size + 2}}}\selectfont\frenchspacing"
    font += rf"\setlength{{\tabcolsep}}{{{_PADDING}pt}}\setlength{{\unitlength}}{{{size}pt}}"
    return "".join(
        "\n".join([r"\begin{table}", r"\centering", head, font, *tabulars, "\\end{table}\n"])
        for head, tabulars in zip(heads, floats, strict=True)
    )


def _with_footnotes(table: Table) -> Table:
    """Each caveat's mark becomes a superscript, and its text goes into the caption."""
    marks = {text: marked(f"$^{{{mark}}}$", math=True) for text, mark in table.footnotes.items()}
    rows = [
        [
            replace(cell, text=cell.text + "".join(map(marks.__getitem__, cell.caveats)))
            for cell in row
        ]
        for row in table.rows
    ]
    notes = (f"{mark}{text}" for text, mark in marks.items())
    return replace(table, rows=rows, note=" ".join([table.note, *notes]))


def figure_latex(name: str, caption: str) -> str:
    """The PDF is included at its own size, and is looked for along `\\graphicspath`."""
    label = rf"\caption{{{_escaped(caption)}}}\label{{fig:{name}}}"
    lines = r"\begin{figure}", r"\centering", rf"\includegraphics{{{name}.pdf}}", label
    return "\n".join([*lines, "\\end{figure}\n"])


def _narrowed(
    widths: list[float], words: list[bool], keys: int, room: float, gap: float
) -> list[float]:
    """The columns that name a row get at most half the room, and any other what they leave."""
    cap = room
    while sum(min(each, cap) for each in widths[:keys]) > room / 2:
        cap *= 0.95
    named = [min(each, cap) for each in widths[:keys]]
    left = room - sum(named)
    numbers = sum(
        w + gap for w, wordy in zip(widths[keys:], words[keys:], strict=True) if not wordy
    )
    prose = (left - numbers) / max(1, sum(words[keys:])) - gap
    limits = [max(prose, left / 3) if wordy else left for wordy in words[keys:]]
    return named + list(map(min, widths[keys:], limits))


def _blocks(widths: list[float], keys: int, room: float, gap: float) -> Iterator[list[int]]:
    """The columns of each block. All have those that name a row."""
    block = list(range(keys))
    for index in range(keys, len(widths)):
        if len(block) > keys and sum(widths[i] + gap for i in (*block, index)) > room + 1e-6:
            yield block
            block = list(range(keys))
        block.append(index)
    yield block


def _pages(
    rows: list[list[Cell]], widths: dict[int, float]
) -> Iterator[tuple[list[list[Cell]], float]]:
    """The rows in runs that fit a page, each with about how many lines it takes."""
    page, height = list[list[Cell]](), 4.0
    for row in rows:
        own = max(-(-_ems(row[index]) // width) for index, width in widths.items())
        if page and height + own > _MOST_LINES:
            yield page, height
            page, height = [], 4.0
        page, height = [*page, row], height + own
    yield page, height


def _tabular(
    header: list[str], rows: list[list[Cell]], widths: dict[int, float], words: list[bool]
) -> str:
    def line(cells: list[Cell], anchor: str) -> str:
        return " & ".join(_cell(cells[i], w, words[i], anchor) for i, w in widths.items()) + r" \\"

    return "\n".join(
        [
            rf"\begin{{tabular}}{{{''.join('l' if words[i] else 'r' for i in widths)}}}",
            r"\toprule",
            line([Cell(name) for name in header], "b"),
            r"\midrule",
            *(line(row, "t") for row in rows),
            r"\bottomrule",
            r"\end{tabular}\par\medskip",
        ]
    )


def _cell(cell: Cell, width: float, left: bool, anchor: str) -> str:
    wraps = _ems(cell) > width
    text = _escaped(cell.typeset, breakable=width if wraps else None)
    if wraps and cell.numbers is not None:
        text = re.sub(r" (?!\{\[|\()", "~", _escaped(cell.typeset))
    text = rf"\textbf{{{text}}}" if cell.strong else text
    ragged = r"\raggedright" if left else r"\raggedleft"
    return (
        rf"\parbox[{anchor}]{{{width:.2f}\unitlength}}{{{ragged} {text}\strut}}" if wraps else text
    )


def _escaped(text: str, breakable: float | None = None) -> str:
    """A word that is wider than `breakable` may break anywhere."""

    def word(match: re.Match[str]) -> str:
        joint = r"\allowbreak{}" if breakable and _ems(Cell(match[0])) > breakable else ""
        return joint.join(map(escape_character, match[0])).replace("--", "-{}-")

    def words(part: str) -> str:
        return re.sub(r"\S+", word, re.sub(r"\s", " ", unicodedata.normalize("NFC", part)))

    source = rendered(text, words, escape_formula)
    if needs_unicode_engine(source):
        warn(
            "a label has letters that pdfLaTeX cannot set. Compile the report's .tex files "
            "with XeLaTeX or LuaLaTeX, and a font that has them."
        )
    return source


def _stacked_ems(cell: Cell) -> float:
    parts = [cell.text] if cell.numbers is None else re.split(r" (?=[\[(])", cell.text)
    return max(_ems(replace(cell, text=part)) for part in parts)


def _ems(cell: Cell) -> float:
    """Its width over the font's size. TeX's own em is wider than that at 7 pt."""
    text = as_seen(cell.typeset)
    ems = sum(0.42 if c in _NARROW else 0.93 if c in _WIDE or c.isupper() else 0.6 for c in text)
    return (ems + 0.2 * sum(map(text.count, "MW"))) * (1.15 if cell.strong else 1)
