"""How charts look, and which characters they can show."""

import unicodedata
from typing import Any

from matplotlib import font_manager

from shiftboss.core.text import clip, storable

COLOURS = (
    *("#2f6fb3", "#e8892b", "#2e9c76", "#cf4a52", "#8665bd", "#54b8d6"),
    *("#c9ab2b", "#7d8794", "#d97fb4", "#8c6242", "#8fc264", "#27405e"),
)
_INSTALLED = set(font_manager.get_font_names())
_FOR_CJK = ("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Arial Unicode MS")
FONTS = ["DejaVu Sans", *(name for name in _FOR_CJK if name in _INSTALLED)]
INK = "#2b3440"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a dollar sign stays a dollar sign
    "font.family": FONTS,
    "figure.figsize": (9, 5.4),
    "figure.dpi": 140,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.h_pad": 0.12,
    "figure.constrained_layout.w_pad": 0.16,
    "figure.titlesize": 14,
    "figure.titleweight": "bold",
    "axes.axisbelow": True,
    "axes.edgecolor": "#aab2bd",
    "axes.formatter.limits": (-6, 12),
    "axes.formatter.useoffset": False,
    "axes.labelpad": 8,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.color": "#e4e8ed",
    "legend.frameon": False,
    "lines.linewidth": 2,
    "lines.markersize": 5,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}


class Lettering:
    """Makes text fit to be drawn, and notes the characters that had to become boxes."""

    def __init__(self) -> None:
        self._fonts = [font_manager.get_font(font_manager.findfont(name)) for name in FONTS]
        self.undrawn: dict[str, None] = {}

    def __call__(self, text: str, width: int) -> str:
        return "".join(map(self._drawn, clip(storable(text), width)))

    def _drawn(self, character: str) -> str:
        if any(font.get_char_index(ord(character)) for font in self._fonts):
            return character
        if unicodedata.category(character) in ("Cc", "Cf"):
            return ""
        self.undrawn[character] = None
        return "□"
