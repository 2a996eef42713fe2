"""Eval reports as JUnit XML, which CI servers show."""

from __future__ import annotations

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from b4tui.core.evals.report import EvalReport
from b4tui.core.text import safe

_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


def junit_xml(reports: Sequence[EvalReport]) -> str:
    """A suite for each eval. It has a failure exactly if the eval failed."""
    root = Element("testsuites")
    for report in reports:
        name = _text(report.name)
        suite = SubElement(root, "testsuite", name=name, file=_text(report.file))
        is_repeated = any(case.attempt > 1 for case in report.cases)
        for case in report.cases:
            title = _text(f"{case.name} #{case.attempt}" if is_repeated else case.name)
            test = SubElement(
                suite, "testcase", name=title, classname=name, time=f"{case.seconds:.3f}"
            )
            lines = [*case.explanation()] or [f"mean={case.mean:.2f}"]
            if not case.passed:
                # A case that its eval's gate tolerates must not turn a build red.
                tag = "skipped" if report.passed else "failure"
                SubElement(test, tag, message=_text(lines[0])).text = _text("\n".join(lines))
            if case.drift:
                SubElement(test, "system-out").text = _text("\n".join(case.drift))
        if not report.passed and all(case.passed for case in report.cases):
            gate = SubElement(suite, "testcase", name="gate", classname=name, time="0")
            SubElement(gate, "failure", message=_text(report.reason or ""))
        suite.set("time", f"{sum(case.seconds for case in report.cases):.3f}")
        suite.set("errors", "0")
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
            suite.set(count, str(len(suite.findall(f".//{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def _text(text: str) -> str:
    return _NOT_XML.sub("\ufffd", safe.prose(text))
