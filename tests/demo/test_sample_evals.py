"""The evals that the sample app ships with, by the real command."""

import json

from b4tui.demo.copying import copy_sample
from tests.support.terminal import run


def test_they_pass_with_no_drift_and_send_nothing(tmp_path):
    app = copy_sample(tmp_path / "shop")

    ran = run("eval", "--json", tmp_path / "report.json", cwd=app.root)

    assert ran.returncode == 0, ran.stdout + ran.stderr
    reports = json.loads((tmp_path / "report.json").read_text())
    assert sorted(report["name"] for report in reports) == [
        "announcement",
        "deploy-denied",
        "low-stock",
        "quotes",
    ]
    assert [note for report in reports for case in report["cases"] for note in case["drift"]] == []
    assert not (app.workspace / "outbox.txt").exists()
