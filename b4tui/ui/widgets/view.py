"""`View`, the base of each part of the screen that shows the model, and `Box`, a container."""

from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget


class Box(Widget):
    """A container that draws one row of its background, and repeats it between its edges.

    Textual draws every row of every container, even those that the children cover.
    """

    DEFAULT_CSS = "Box { height: 1fr; }"

    def render_lines(self, crop: Region) -> list[Strip]:
        if not self.is_container or crop.height <= 3:
            return super().render_lines(crop)
        first, inner = super().render_lines(crop._replace(height=2))
        last = super().render_lines(crop._replace(y=crop.bottom - 1, height=1))
        return [first, *[inner] * (crop.height - 2), *last]


class View(Box):
    def sync(self) -> None:
        """Show the model as it is now. Called at most once a frame, while this is in view."""

    def enter(self) -> None:
        """Take the focus."""
        self.focus()
