"""`b4tui eval`, as a process."""

import json
from xml.etree import ElementTree

from typer.testing import CliRunner

from b4tui.cli.commands.eval import commands
from b4tui.core.evals.report import EvalOptions
from b4tui.runtime.evals.worker_processes import process_count
from tests.evals.mail_app import CASE, FILE, mail_app
from tests.support.apps import write_files
from tests.support.terminal import run

OWN_CLIENT = """
    from langchain_openai import ChatOpenAI
    from b4tui.sdk import Agent
    agent = Agent(ChatOpenAI(model="gpt-5-mini"))
"""


def test_a_replay_with_no_key_prints_and_writes_b4s_report_and_junit(tmp_path, llm):
    tool = r"""
        import os
        def add(a: int, b: int):
            return f"{os.environ['SHOP_TOKEN']} \x1b[2J<]]>\0\uffff {os.getpid()}"
    """
    files = {
        FILE: CASE + "#" * 20_000,  # Long enough to be shared among processes.
        "src/app/chat/tools/add.py": tool,
        "src/app/own/index.py": OWN_CLIENT,
        "src/app/own/evals/hi.eval.yaml": "cases: [{input: Hi, replies: [Hello]}]\nthreshold: 1",
        ".env": "SHOP_TOKEN=tok-0123456789abcdef",
    }
    app = mail_app(tmp_path, files)
    done = run("eval", "--json", "--junit", "out/e.xml", "--repeat", "2", cwd=app.root)
    assert (done.returncode, done.stderr, llm.requests) == (1, "", [])
    assert {
        "PASS hi › case 1 #2 mean=1.00 [expectations=1.00]",
        "PASS hi mean=1.00",
        "FAIL mail › mail #1 mean=0.00 [expectations=0.00]",
        "  Turn 1: add gave another result.",
        "RATE mail › mail passed 0/2 (0%)",
        "FAIL mail mean=0.00 (2 of 2 did not go as expected)",
    } <= set(done.stdout.splitlines())
    report, xml = (app.state_dir / "eval-report.json").read_text(), tmp_path / "out/e.xml"
    for text in (done.stdout, report, xml.read_text()):
        assert "0123456789" not in text
        assert "\x1b" not in text
    failed, passed = json.loads(report)
    assert failed.keys() >= {"name", "cases", "byScorer", "mean", "gated", "passed", "reason"}
    assert passed["cases"][0]["scores"] == [{"scorer": "expectations", "score": 1}]
    assert [case["attempt"] for case in failed["cases"]] == [1, 2]
    processes = {case["differences"][0]["actual"] for case in failed["cases"]}
    assert len(processes) == process_count(app, EvalOptions((FILE,), repeat=2))
    suites = ElementTree.parse(xml).getroot()
    assert [(s.get("tests"), s.get("failures")) for s in suites] == [("2", "2"), ("2", "0")]


def test_faults_exit_with_2_and_no_evals_with_1(tmp_path, monkeypatch):
    app = mail_app(tmp_path)
    monkeypatch.chdir(app.root)
    given = (["--live", "--record"], ["missing"], ["--json", FILE], ["workspace"])
    assert [CliRunner().invoke(commands, each).exit_code for each in given] == [2, 2, 2, 1]
    assert (tmp_path / FILE).read_text() == CASE
    write_files(tmp_path, {FILE: CASE.replace("expect:", "expcet:")})
    done = run("eval", cwd=app.root)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith(f"error: {FILE}:18: expcet: unknown key.")
