"""`View`, the base of each part of the screen that shows the model."""

from textual.widget import Widget


class View(Widget):
    DEFAULT_CSS = "View { height: 1fr; }"

    def sync(self) -> None:
        """Show the model as it is now. Called at most once a frame, while this is in view."""

    def enter(self) -> None:
        """Take the focus."""
        self.focus()
