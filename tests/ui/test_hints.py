"""A hint is shown only where it is true."""

from types import SimpleNamespace

import pytest

from b4tui.core.app.routes import Route, RouteGraph
from b4tui.ui.panels.run.captions import placeholder, welcome

TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("schema", "sends_text"),
    [
        (TEXT, True),
        ({"properties": {"topic": TEXT}}, True),
        ({"properties": {"topic": TEXT, "mood": TEXT}}, False),
        ({"properties": {"lines": {"type": "integer"}}}, False),
    ],
)
def test_a_graph_says_whether_enter_sends_the_text_or_opens_its_form(schema, sends_text):
    route = Route("/joke", "graph", graph=RouteGraph(input_schema=schema))
    thread = SimpleNamespace(route=route, activity="idle")
    for hint in (placeholder(thread), welcome(thread, starting=False).plain):
        assert ("Enter opens the form" not in hint) == sends_text
