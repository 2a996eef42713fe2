"""How a thread's model calls are stored, priced and copied."""

import json
import socket
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from b4tui.console.model_calls.call_list import Tokens
from b4tui.console.model_calls.opened_call import OpenedCall
from b4tui.console.model_calls.prices import price_of
from b4tui.console.model_calls.wire_formats import read_reply, read_request
from b4tui.core.app.folder import App
from b4tui.core.errors import B4Error
from b4tui.core.model_calls.call_files import FORMAT, CallFiles
from b4tui.core.text.safe import SECRETS
from tests.support.model_calls import growing_requests, listed, opened, stored

KEYS = "messages content role type text delta choices index parts output item error tools function"
JSON = st.recursive(
    st.sampled_from([None, 1, "", "x", "message", "reasoning", "tool"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3)
    ),
)


@pytest.fixture
def app(tmp_path):
    return App(tmp_path)


def add(files, number, request=None, **fields):
    fields = {"id": str(number), "run": str(number), "started": 1_760_000_000, **fields}
    files.add(fields, request=json.dumps(request or {"n": number}).encode())


def test_records_grow_with_the_thread_across_restarts(app):
    for number, request in enumerate(growing_requests(200, 5000)):
        if number % 20 == 0:
            files = CallFiles(app, "t")
        add(files, number, request)
    assert OpenedCall(app, "t", listed(app)[-1]).request_text == json.dumps(request)
    assert 1_000_000 < len(json.dumps(request)) < len(stored(app)) < 1_500_000


def test_a_fork_has_the_first_turns_and_outlives_its_origin(app):
    origin = CallFiles(app, "../t")
    for number in range(3):
        add(origin, number, {"turn": f"number {number}"})
    origin.copy_turns(2, "t")
    origin.delete()
    add(CallFiles(app, "t"), 9)
    assert [(record.call.turn, record.request) for record in opened(app)] == [
        (1, {"turn": "number 0"}),
        (2, {"turn": "number 1"}),
        (3, {"n": 9}),
    ]
    assert b"number 2" not in stored(app)
    assert len(list(app.console_dir.glob("calls/*"))) == 1


def test_a_killed_writer_loses_only_its_own_line(app):
    add(files := CallFiles(app, "t"), 1)
    for path in files.folder.iterdir():
        path.write_bytes(path.read_bytes() + b'\n{"id":"cut')
    add(files, 2)
    assert [record.request for record in opened(app)] == [{"n": 1}, {"n": 2}]


def test_past_the_cap_a_call_is_listed_without_its_bodies(app, monkeypatch):
    monkeypatch.setitem(FORMAT, "maxThreadBytes", 5)
    for number in (1, 2):
        add(CallFiles(app, "t"), number)
    with pytest.raises(B4Error, match="not kept"):
        OpenedCall(app, "t", listed(app)[1])


def test_a_price_counts_the_cache_needs_no_network_and_may_be_unknown(app, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("A request was made"))
    facts = {"input_tokens": 1000, "cache_read_input_tokens": 10_000, "output_tokens": 100}
    places = [
        ("api.anthropic.com", "claude-sonnet-4-20250514"),
        ("api.anthropic.com", "claude-unheard-of"),
        ("models.example", "claude-sonnet-4-20250514"),
    ]
    for number, (host, model) in enumerate(places):
        url = f"https://{host}/v1/messages"
        add(CallFiles(app, "t"), number, url=url, model=model, facts=facts, ended=1)
    known, *unknown = listed(app)
    assert known.tokens == Tokens(11_000, 100, 10_000)
    # $3 for a million tokens read, a tenth of that from the cache, and $15 for a million written.
    assert price_of(known).dollars == Decimal("0.0075")
    assert price_of(known).context_window >= 200_000
    assert [str(price_of(call)) for call in unknown] == ["unknown"] * 2


def test_curl_masks_secrets_and_names_the_providers_key(app):
    SECRETS.add(["a-secret-0123456789"])
    url = "https://api.x.ai/v1/chat/completions"
    add(CallFiles(app, "t"), 1, {"messages": ["a-secret-0123456789"]}, url=url)
    command = opened(app)[0].as_curl()
    assert ("a-secret" in command, "$XAI_API_KEY" in command) == (False, True)


@given(st.dictionaries(st.sampled_from(KEYS.split()), JSON))
def test_a_body_of_any_shape_can_be_read(body):
    parts = [*read_request(body).messages, *read_reply(json.dumps(body))]
    assert all(isinstance(part.text, str) for part in parts)
