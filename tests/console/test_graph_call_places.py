"""Where a graph's tool call goes among the rows of its nodes."""

import pytest

from b4tui.console.transcript.reducer import Transcript
from b4tui.protocol.events import Done, NodeEnd, NodeStart, TextDelta, ToolCalled, ToolStep

ASKED = [
    NodeStart("1", "model"),
    ToolCalled("a", "first", {}),
    ToolCalled("b", "second", {}),
    NodeEnd("1", "model"),
    NodeStart("2", "next"),
]


def names(transcript):
    return [getattr(block, "name", "") for block in transcript.blocks]


@pytest.mark.parametrize("then", [ToolStep("b", "running"), TextDelta("Not run."), Done()])
def test_calls_go_below_the_next_node_in_the_order_asked(then):
    transcript = Transcript()
    for event in (*ASKED, then):
        transcript.apply(event)
    assert names(transcript)[:4] == ["model", "next", "first", "second"]


def test_a_history_that_ends_before_the_calls_run_has_them():
    assert names(Transcript(ASKED)) == ["model", "next", "first", "second"]
