"""`b4tui eval`, as a process."""

import json
from xml.etree import ElementTree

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
    tool = "import os\ndef add(a: int, b: int): return os.environ['SHOP_TOKEN'] + '\\x1b[2J<'"
    files = {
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
        "FAIL mail mean=0.00 (2 of 2 differ from what was expected)",
    } <= set(done.stdout.splitlines())
    report, xml = (app.state_dir / "eval-report.json").read_text(), tmp_path / "out/e.xml"
    for text in (done.stdout, report, xml.read_text()):
        assert "0123456789" not in text
        assert "\x1b" not in text
    failed, passed = json.loads(report)
    assert failed.keys() >= {"name", "cases", "byScorer", "mean", "gated", "passed", "reason"}
    assert passed["cases"][0]["scores"] == [{"scorer": "expectations", "score": 1}]
    suites = ElementTree.parse(xml).getroot()
    assert [(s.get("tests"), s.get("failures")) for s in suites] == [("2", "2"), ("2", "0")]


def test_faults_exit_with_2_and_no_evals_with_1(tmp_path):
    app = mail_app(tmp_path)
    assert run("eval", "--live", "--record", cwd=app.root).returncode == 2
    assert run("eval", "missing", cwd=app.root).returncode == 2
    assert run("eval", "workspace", cwd=app.root).returncode == 1
    done = run("eval", "--json", FILE, cwd=app.root)
    assert (done.returncode, (tmp_path / FILE).read_text()) == (2, CASE)
    write_files(tmp_path, {FILE: CASE.replace("expect:", "expcet:")})
    done = run("eval", cwd=app.root)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith(f"error: {FILE}:18: expcet: unknown key.")


def test_a_long_replay_is_shared_among_processes_and_reported_in_order(tmp_path):
    tool = "import os\ndef add(a: int, b: int): return os.getpid()"
    app = mail_app(tmp_path, {"src/app/chat/tools/add.py": tool, FILE: CASE + "#" * 10_000})
    assert run("eval", "--repeat", "4", "--json", cwd=app.root).returncode == 1
    [report] = json.loads((app.state_dir / "eval-report.json").read_text())
    assert [case["attempt"] for case in report["cases"]] == [1, 2, 3, 4]
    processes = {case["differences"][0]["actual"] for case in report["cases"]}
    assert len(processes) == process_count(app, EvalOptions((FILE,), repeat=4))
