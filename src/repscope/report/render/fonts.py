"""Installed fonts for the characters that Matplotlib's own font lacks, such as Chinese ones."""

from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from repscope.system.messages import warn

MAIN_FAMILY = "DejaVu Sans"


class Font(NamedTuple):
    family: str
    path: str
    characters: frozenset[str]


def lacking(text: str) -> frozenset[str]:
    """The visible characters of a text that the main font does not have."""
    visible = frozenset(each for each in text if each.isprintable() and not each.isspace())
    return visible - _main_font().characters


def font_settings(text: str) -> dict[Any, Any]:
    r"""Matplotlib's settings for a figure with this text.

    A text with a formula has no list of fonts, so there the first fallback is reached as `\mathsf`.
    A PDF can embed only TrueType fonts as type 42, so any other makes them all type 3.
    """
    fonts = fallback_fonts(lacking(text))
    if not fonts:
        return {}
    true_type = all(font.path.lower().endswith(".ttf") for font in fonts)
    first = font_manager.FontProperties(family=[fonts[0].family])
    return {
        "font.family": [MAIN_FAMILY, *(font.family for font in fonts)],
        "mathtext.fontset": "custom",
        "mathtext.sf": first.get_fontconfig_pattern(),
        "mathtext.cal": "cmsy10",
        "mathtext.fallback": "stixsans",
        "pdf.fonttype": 42 if true_type else 3,
    }


@cache
def fallback_fonts(characters: frozenset[str]) -> list[Font]:
    """A few installed fonts that have these characters between them. Matplotlib then knows them."""
    chosen, left = [], characters
    candidates = _fonts_with_any(characters) if characters else []
    while candidates:
        best = max(candidates, key=lambda font: len(font.characters & left))
        font_manager.fontManager.addfont(best.path)
        chosen.append(best)
        left -= best.characters
        candidates = [font for font in candidates if font.characters & left]
    if left:
        warn(
            f"no installed font has {' '.join(sorted(left))}, so the figures show boxes "
            "there. Install one, such as Debian's fonts-noto-cjk, and write the report again."
        )
    return chosen


@cache
def _main_font() -> Font:
    return _read(font_manager.findfont(MAIN_FAMILY))


def _fonts_with_any(characters: frozenset[str]) -> list[Font]:
    """The system is searched anew, as Matplotlib's own list misses fonts installed after it."""
    fonts = []
    for path in sorted(font_manager.findSystemFonts(), key=_preference):
        with suppress(OSError, RuntimeError):  # a damaged font
            font = _read(path)
            if font.characters & characters and "LastResort" not in path:
                fonts.append(font._replace(characters=font.characters & characters))
    return fonts


def _preference(path: str) -> tuple[bool, bool, str]:
    """Fonts without serifs and of a regular weight come first."""
    return "sans" not in path.lower(), "regular" not in path.lower(), path


def _read(path: str) -> Font:
    """A font of bitmaps, as for emoji, counts as empty, since a PDF needs outlines."""
    font = FT2Font(path)
    codes = font.get_charmap() if font.scalable else {}
    return Font(font.family_name, path, frozenset(map(chr, codes)))
