"""Finds glyphs for names in any alphabet. Without one, a letter is transliterated."""

import functools
from collections.abc import Iterable
from typing import Any

from anyascii import anyascii
from matplotlib import font_manager, patheffects
from matplotlib.figure import Figure
from matplotlib.text import Text

_USUAL = "DejaVu Sans"  # It comes with matplotlib.
_BOXES = "Last Resort"  # Such a font has a box for every letter.


def style_for(texts: Iterable[str]) -> dict[Any, Any]:
    """Returns the settings under which matplotlib draws what `legible` makes of the texts."""
    fonts = [font for font in map(_font_with, sorted({*"".join(texts)})) if font]
    families = [*dict.fromkeys([_USUAL, *(font.name for font in fonts)]), "sans-serif"]
    return {"font.family": families, "pdf.fonttype": 42}  # Journals want TrueType, not Type 3.


def legible(text: str) -> str:
    """A control character has no glyph, and no place in an SVG file."""
    letters = (x if x.isprintable() else " " for x in text)
    return "".join(x if x.isascii() or _font_with(x) else anyascii(x) or "?" for x in letters)


def outline_unembeddable(figure: Figure) -> None:
    """Draws as shapes the texts that need a font which is not TrueType."""
    for text in figure.findobj(Text):
        fonts = filter(None, map(_font_with, text.get_text()))
        if not all(font.fname.lower().endswith(".ttf") for font in fonts):
            text.set_path_effects([patheffects.Normal()])


@functools.lru_cache(maxsize=4096)
def _font_with(letter: str) -> font_manager.FontEntry | None:
    return None if letter.isascii() else next((x for x in _fonts() if _has(x, letter)), None)


@functools.cache
def _fonts() -> list[font_manager.FontEntry]:
    """Returns an upright font of each installed family, with plain ones first."""
    upright = [x for x in font_manager.fontManager.ttflist if x.style == "normal"]
    upright.sort(key=lambda x: (x.name != _USUAL, "Sans" not in x.name, x.name, x.weight != 400))
    first = {font.name: font for font in reversed(upright) if not font.name.startswith(_BOXES)}
    return [font for font in upright if first.get(font.name) is font]


def _has(font: font_manager.FontEntry, letter: str) -> bool:
    try:
        return bool(font_manager.get_font(font.fname).get_char_index(ord(letter)))
    except (OSError, RuntimeError):  # matplotlib's list of fonts may be out of date.
        return False
