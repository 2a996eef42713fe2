"""What the client saves on, joined tokens and unread certificates, changes no result."""

import json
import random
import ssl
from itertools import groupby

import httpx
from httpx_sse import EventSource

from b4tui.client.address import Address
from b4tui.client.client import _trusted
from b4tui.console.session.console_client import paced

DATA = [
    *map(json.dumps, ["word ", "", '"', "\\", "é🔥", '"\n\nevent: chunk\ndata: "', {"a": "b"}]),
    json.dumps("é🔥", ensure_ascii=False),
    *('"unended\\"', '"bad \\x escape"', '"a raw\ttab"', '"two" "strings"', '"two"\ndata: "lines"'),
]


async def read(chunks, pace):
    async def source():
        for chunk in chunks:
            yield chunk

    response = httpx.Response(
        200, headers={"content-type": "text/event-stream"}, content=pace(source())
    )
    return [(frame.event, frame.data) async for frame in EventSource(response).aiter_sse()]


def meaning(frames):
    """Each run of text as one string, and every other event as it came."""

    def kind(frame):
        try:
            return frame[0], frame[0] != "other" and isinstance(json.loads(frame[1]), str)
        except ValueError:
            return frame[0], False

    return [
        (name, "".join(json.loads(data) for _, data in run) if is_text else list(run))
        for (name, is_text), run in groupby(frames, kind)
    ]


async def test_joined_tokens_mean_the_same_wherever_the_stream_is_cut(monkeypatch):
    monkeypatch.setattr("b4tui.console.session.console_client.GATHER_S", 0)
    chance, joined = random.Random(1), 0
    for _ in range(100):
        names = chance.choices(["chunk", "reasoning", "other"], [6, 2, 1], k=40)
        stream = "".join(f"event: {n}\ndata: {chance.choice(DATA)}\n\n" for n in names).encode()
        cuts = sorted(chance.sample(range(len(stream)), 3))
        chunks = [stream[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        plain, ours = await read(chunks, lambda each: each), await read(chunks, paced)
        assert meaning(ours) == meaning(plain)
        joined += len(plain) - len(ours)
    assert joined > 200


async def test_the_tokens_of_one_read_are_one_event(monkeypatch):
    monkeypatch.setattr("b4tui.console.session.console_client.GATHER_S", 0)
    chunk = b'event: chunk\ndata: "a"\n\n' * 3
    assert await read([chunk, chunk], paced) == [("chunk", '"aaa"')] * 2


def test_only_https_reads_the_certificates_and_neither_skips_the_check():
    plain, secure = (_trusted(Address.parse(f"{s}://127.0.0.1:1", ())) for s in ("http", "https"))
    assert (bool(plain.get_ca_certs()), bool(secure.get_ca_certs())) == (False, True)
    assert plain.verify_mode == secure.verify_mode == ssl.CERT_REQUIRED
