"""Build the manual into site/.

Zensical runs no code of ours, so this first writes the whole Markdown of the site into a folder of
its own. Run: make docs
"""

import html
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jupytext
from latex2mathml.converter import convert
from reference import PAGES

ROOT = Path(__file__).parents[2]
DOCS, EXAMPLES = ROOT / "docs", ROOT / "examples"
SOURCE, SITE = ROOT / "build/docs", ROOT / "site"
GENERATED = "<!-- generated -->"
WIDE = ("results.md", "speed.md")  # their tables need the room of the contents list
LINK = re.compile(r"(?<=\]\()([^()#:]+)(#[^)]*)?(?=\))")


def place_in_site(file: Path) -> str:
    """The page, with any anchor, that stands for a file of the repository."""
    if file.parent == EXAMPLES / "tutorials":
        return f"tutorials/{file.stem}.md"
    if file.parent == EXAMPLES:
        return f"reference/examples.md#{file.name.replace('.', '')}"
    return file.relative_to(DOCS).as_posix()


def relinked(markdown: str, origin: Path, page: str) -> str:
    """Links work in the repository, relative to `origin`. These work from a page of the site."""

    def link(match: re.Match) -> str:
        target = place_in_site((origin.parent / match[1]).resolve())
        return os.path.relpath(target, Path(page).parent) + (match[2] or "")

    return LINK.sub(link, markdown)


def with_results(markdown: str, page: Path) -> str:
    """Under "Our result", repeat the rows of the table of results that the text links to."""
    section = re.search(r"^## Our result\n(.*?)(?=^## )", markdown, re.S | re.M)
    if not section:
        return markdown
    anchors = re.findall(r"results\.md(#[\w-]+)", section[1])
    table = re.search(r"^\| claim .*?\n\n", (DOCS / "results.md").read_text("utf-8"), re.S | re.M)
    heading, rule, *rows = table[0].strip().splitlines()
    rows = [row for row in rows if any(f"]({anchor})" in row for anchor in anchors)]
    if not rows:
        return markdown
    without_commands = [line.rsplit("|", 2)[0] + "|" for line in (heading, rule, *rows)]
    results = os.path.relpath(DOCS / "results.md", page.parent)
    text = "\n".join(without_commands).replace("](#", f"]({results}#")
    return f"{markdown[: section.end()]}{text}\n\n{markdown[section.end() :]}"


def write_pages() -> None:
    for file in DOCS.rglob("*.md"):
        page = file.relative_to(DOCS).as_posix()
        written, mark, _ = file.read_text("utf-8").partition(GENERATED)
        generated = "\n\n".join(PAGES[file.stem]()) if mark else ""
        markdown = relinked(with_results(written, file), file, page) + generated
        options = "---\nhide: [toc]\n---\n\n" if page in WIDE else ""
        (SOURCE / page).write_text(options + markdown, "utf-8")


def write_tutorials() -> None:
    """Each as a page, as a script and as a notebook."""
    folder = SOURCE / "tutorials"
    folder.mkdir()
    for script in EXAMPLES.glob("tutorials/*.py"):
        notebook, name = jupytext.read(script), script.stem
        cells = [
            relinked(cell.source, script, f"tutorials/{name}.md")
            if cell.cell_type == "markdown"
            else f"```python\n{cell.source}\n```"
            for cell in notebook.cells
        ]
        title, _, rest = "\n\n".join(cells).partition("\n")
        downloads = f"Download this as a [notebook]({name}.ipynb) or a [script]({name}.py)."
        (folder / f"{name}.md").write_text(f"{title}\n\n{downloads}\n{rest}", "utf-8")
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        jupytext.write(notebook, folder / f"{name}.ipynb")
        shutil.copy(script, folder)


def typeset_maths() -> None:
    """As MathML, which a browser shows with no script and no network."""

    def mathml(match: re.Match) -> str:
        return convert(html.unescape(match[2]), display="block" if match[1] == "div" else "inline")

    formula = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.S)
    for page in SITE.rglob("*.html"):
        page.write_text(formula.sub(mathml, page.read_text("utf-8")), "utf-8")


def main() -> None:
    shutil.rmtree(SOURCE, ignore_errors=True)
    shutil.copytree(DOCS, SOURCE, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    write_pages()
    write_tutorials()
    command = [sys.executable, "-m", "zensical", "build", "--clean", "--strict"]
    subprocess.run(command, cwd=ROOT, check=True)
    typeset_maths()


if __name__ == "__main__":
    main()
