"""A copy of the demo that 0.1.0 made and used."""

import json
import shutil
from pathlib import Path

from platformdirs import user_data_path

from tests.support.apps import write_files
from tests.support.terminal import Terminal

STORED = Path(__file__).with_name("version_1") / "demo"


def test_it_opens_with_its_threads_and_offers_the_new_one():
    folder = user_data_path("b4tui") / "demo"
    write_files(folder, json.loads((STORED / "app.json").read_text()))
    shutil.copytree(STORED / "state", folder / ".b4")

    with Terminal("demo") as terminal:
        terminal.see("demo --reset", "● ready", "! Deploy to prod", "Which products are l")
        terminal.send("\x1bOR")  # F3
        terminal.see("deploy wants")
        terminal.answer("y")
        terminal.until((folder / "workspace/deployments.txt").exists)

    with Terminal("demo", "--reset", size=(80, 24)) as terminal:
        terminal.see(
            "● ready", "Release assistant", "Run the release checks", "an eval and a graph"
        )
        assert b"--reset" not in terminal.output
