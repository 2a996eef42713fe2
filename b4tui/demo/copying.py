"""Copying the sample app or the blank one into a folder."""

import shutil
from dataclasses import replace
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.core.clock import now_iso
from b4tui.core.errors import B4Error
from b4tui.core.memory.agent_tools.remember import proposal
from b4tui.core.memory.b4_formats import ids
from b4tui.core.memory.namespaces import namespace_for
from b4tui.core.memory.records import Source
from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore

SAMPLE = Path(__file__).with_name("app")
BLANK = Path(__file__).with_name("blank")
# The supplier news contradicts the first, and repeats the second.
KNOWN = (("Northern Clay", "lead time", "2 weeks"), ("Glazeworks", "minimum order", "10 kg"))


def copy_app(source: Path, folder: Path) -> App:
    ignored = shutil.ignore_patterns("__pycache__", ".b4")
    try:
        shutil.copytree(source, folder, ignore=ignored, dirs_exist_ok=True)
        if not (ignore_file := folder / ".gitignore").exists():
            ignore_file.write_text(".env\n")
    except OSError as error:
        raise B4Error(f"Cannot write to {folder}: {error}. Choose another folder.") from error
    return App(folder.resolve())


def copy_sample(folder: Path) -> App:
    """Copy the sample app, with two facts that its agent knows already."""
    app = copy_app(SAMPLE, folder)
    namespace = namespace_for(["workspace", "route"], {"workspace": app.name, "route": "/release"})
    for subject, predicate, value in KNOWN:
        data = {"subject": subject, "predicate": predicate, "value": value}
        content = f"The {predicate} of {subject} is {value}"
        fact = proposal("semantic", namespace, data, now_iso(), content=content, tags=["supplier"])
        own_id = ids.remembered(namespace, data, "sample")
        known = replace(fact, id=own_id, status="active", source=Source("human", "sample"))
        SqliteMemoryStore(app).put(known)
    return app
