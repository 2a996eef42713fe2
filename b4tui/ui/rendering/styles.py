"""The theme's colours as Rich styles, for views that draw their own lines."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from rich.style import Style
from textual.app import App
from textual.color import Color

_ROLES = ("primary", "accent", "success", "warning", "error")
_VARIABLES = ("foreground", "background", *(f"text-{role}" for role in _ROLES))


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

    def ink(color: Color) -> Style:
        return Style(color=color.rich_color)

    return ThemeStyles(
        text=ink(foreground),
        muted=ink(background.blend(foreground, 0.62)),
        faint=ink(background.blend(foreground, 0.3)),
        primary=ink(primary),
        accent=ink(accent),
        success=ink(success),
        warning=ink(warning),
        error=ink(error),
        shaded=Style(bgcolor=background.blend(foreground, 0.07).rich_color),
        chosen=Style(bgcolor=background.blend(primary, 0.3).rich_color),
    )
