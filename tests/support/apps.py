"""Apps on disk, written from text."""

from textwrap import dedent

from b4tui.core.app import App


def write_app(root, files):
    """Write `files` ({relative path: text}) under `root`, with an empty config if none is given."""
    for name, text in {"b4.config.py": "config = {}\n", **files}.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text), encoding="utf-8")
    return App(root.resolve())
