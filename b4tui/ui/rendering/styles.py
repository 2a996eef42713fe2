"""The theme's colours as Rich styles, for views that draw their own lines."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from rich.style import Style
from textual.app import App
from textual.color import Color, rgb_to_lab

_ROLES = ("primary", "accent", "success", "warning", "error")
_VARIABLES = ("foreground", "background", *(f"text-{role}" for role in _ROLES))
LEAST_CONTRAST = 3.2
"""Of text on a list's chosen row, as WCAG reckons it. Some themes' own colours have under 2."""


@dataclass(frozen=True, eq=False)  # There is one for each set of colours, and caches hash it often.
class ThemeStyles:
    """Each style sets a foreground only, except the last two, which set a background only."""

    text: Style
    muted: Style
    faint: Style
    primary: Style
    accent: Style
    success: Style
    warning: Style
    error: Style
    shaded: Style
    chosen: Style

    @classmethod
    def of(cls, app: App[None]) -> ThemeStyles:
        return _from_colors(*(app.theme_variables[name] for name in _VARIABLES))


@cache
def _from_colors(*colors: str) -> ThemeStyles:
    foreground, background, primary, accent, success, warning, error = map(Color.parse, colors)

    chosen = background.blend(primary, 0.3 if background.brightness < 0.5 else 0.15)
    is_ansi = background.ansi is not None  # Only the terminal knows those colours.

    def ink(color: Color) -> Style:
        return Style(color=(color if is_ansi else _legible(color, chosen)).rich_color)

    return ThemeStyles(
        text=ink(foreground),
        muted=ink(background.blend(foreground, 0.62)),
        faint=Style(color=background.blend(foreground, 0.3).rich_color),
        primary=ink(primary),
        accent=ink(accent),
        success=ink(success),
        warning=ink(warning),
        error=ink(error),
        shaded=Style(bgcolor=background.blend(foreground, 0.07).rich_color),
        chosen=Style(bgcolor=chosen.rich_color),
    )


def _legible(color: Color, behind: Color) -> Color:
    """The colour, made as much darker or lighter as it takes to stand out from `behind`."""
    extreme = behind.get_contrast_text(1)
    steps = (color.blend(extreme, tenths / 10) for tenths in range(10))
    return next((step for step in steps if _contrast(step, behind) >= LEAST_CONTRAST), extreme)


def _contrast(*colors: Color) -> float:
    dark, light = sorted(((rgb_to_lab(color).L + 16) / 116) ** 3 for color in colors)
    return (light + 0.05) / (dark + 0.05)
