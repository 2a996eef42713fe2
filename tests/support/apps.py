"""Apps on disk, written from text."""

from textwrap import dedent

from b4tui.core.app.folder import App


def write_files(root, files):
    """Write {relative path: text} under `root`."""
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text), encoding="utf-8")
    return root.resolve()


def write_app(root, files):
    """A Python app, with an empty config if none is given."""
    return App(write_files(root, {"b4.config.py": "config = {}\n", **files}))
