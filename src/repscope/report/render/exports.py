"""A table as CSV and as LaTeX. Whatever a user named a method, it stays plain text."""

import csv
import io
import re

from repscope.report.sections.cells import Cell, Table

_FORMULA_STARTS = ("=", "+", "-", "@")
_NEGATIVE_NUMBER = re.compile(r"-[\d.]+(e[-+]?\d+)?")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*`"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\n": " ",
        "±": r"$\pm$",
        "′": "$'$",
        "²": "$^2$",
        "·": r"$\cdot$",
        "×": r"$\times$",
    }
    | {
        letter: f"$\\{name}$"
        for letter, name in zip(
            "αβγδελμρστφ",
            "alpha beta gamma delta epsilon lambda mu rho sigma tau phi".split(),  # noqa: SIM905
            strict=True,
        )
    }
)


def to_csv(table: Table, scale: str) -> str:
    """Unrounded numbers, each in a column of its own. A missing one is an empty field."""
    suffixes = [
        list(dict.fromkeys(["", *(suffix for cell in column for suffix in cell.numbers or ())]))
        for column in zip(*table.rows, strict=True)
    ]
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    names = zip(table.header, suffixes, strict=True)
    writer.writerow([*(f"{name} {each}".strip() for name, own in names for each in own), "scale"])
    for row in table.rows:
        cells = zip(row, suffixes, strict=True)
        writer.writerow([*(_field(cell, each) for cell, own in cells for each in own), scale])
    return stream.getvalue()


def to_latex(table: Table, scale: str) -> str:
    """A `table` environment, for a document that loads booktabs."""
    alignment = "".join("l" if cell.numbers is None else "r" for cell in table.rows[0])
    caption = f"{table.title}; {scale}. {table.note}".strip().translate(_LATEX)
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _latex_row([Cell(name) for name in table.header]),
        r"\midrule",
        *map(_latex_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _plain(text: str) -> str:
    """Text that a spreadsheet would run as a formula, behind the apostrophe that stops it."""
    formula = text.lstrip().startswith(_FORMULA_STARTS) and not _NEGATIVE_NUMBER.fullmatch(text)
    return "'" + text if formula else text


def _field(cell: Cell, suffix: str) -> object:
    return _plain(cell.text) if cell.numbers is None else cell.numbers.get(suffix)


def _latex_row(cells: list[Cell]) -> str:
    texts = [(cell.text.translate(_LATEX), cell.strong) for cell in cells]
    return " & ".join(rf"\textbf{{{text}}}" if strong else text for text, strong in texts) + r" \\"
