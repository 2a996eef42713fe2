import os
import time
from contextlib import ExitStack, closing

import pytest

from b4tui.console.outputs.document import OutputBytes, OutputDocument
from b4tui.core.text.safe import SECRETS
from tests.support.apps import write_app


@pytest.fixture
def app(tmp_path):
    return write_app(tmp_path / "app", {"src/app/echo/index.py": "def workflow(x): return x"})


@pytest.fixture
def put(app):
    """Writes an output that is `age` seconds old."""

    def write(content, name="tool-call_1.txt", age=0):
        path = app.workspace / "tool-outputs" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        (app.state_dir / "offloaded").mkdir(parents=True, exist_ok=True)
        (app.state_dir / f"offloaded/{name}.{path.stat().st_size}").touch()
        os.utime(path, (time.time() - age,) * 2)
        return path

    return write


@pytest.fixture
def read(app, put):
    """A document of this content, in its best form unless one is given."""

    def document(content, form=None, secrets=()):
        source = stack.enter_context(closing(OutputBytes(app, put(content).name)))
        SECRETS.add(secrets)
        return OutputDocument(source, form or source.form)

    with ExitStack() as stack:
        yield document
