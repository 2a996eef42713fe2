from b4tui.core.text.safe import SECRETS
from b4tui.core.text.secrets import MASK
from b4tui.supervisor.reporting.log import MAX_LINE_LENGTH, MAX_LINES, RuntimeLog


def test_only_the_latest_lines_are_kept():
    log = RuntimeLog()
    for number in range(MAX_LINES + 5):
        log.add("stdout", str(number))
    assert [line.text for line in log] == [str(n) for n in range(5, MAX_LINES + 5)]


def test_a_secret_across_the_cut_is_masked():
    SECRETS.add(["sk-0123456789abcdef"])
    log = RuntimeLog()
    padding = "x" * (MAX_LINE_LENGTH - len(MASK))
    assert log.add("stdout", padding + "sk-0123456789abcdef tail").text == padding + MASK + "…"


def test_escape_sequences_become_text():
    assert RuntimeLog().add("stderr", "\x1b[2Jhello\r").text == "␛[2Jhello"
