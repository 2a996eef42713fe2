import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]


def test_the_wheel_has_every_file_and_works_away_from_the_checkout(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    files = (p for p in (ROOT / "b4tui").rglob("*") if p.is_file() and "__pycache__" not in p.parts)
    assert [p for p in files if not (tmp_path / "site" / p.relative_to(ROOT)).exists()] == []

    def run(*words):
        command = [sys.executable, "-m", "b4tui", *words]
        return subprocess.run(command, cwd=tmp_path / "site", capture_output=True, text=True).stdout

    run("init", "shop")
    assert "3 routes" in run("check", "--cwd", "shop")
