import pytest

from b4tui.core.config import ConfigError, parse_config
from tests.support.runtime import fault, say

LISTED = {"origin": "http://localhost:3010", "sec-fetch-site": "same-site"}
OTHER = {"origin": "http://127.0.0.1:3010"}
PREFLIGHT = {"access-control-request-method": "POST", "access-control-request-headers": "x-auth"}


def policy(origins=("HTTP://LocalHost:3010/",), **settings):
    return {"server": {"cors": {"origins": origins, **settings}}}


def cors(response):
    prefix = "access-control-"
    return {k.removeprefix(prefix): v for k, v in response.headers.items() if k.startswith(prefix)}


async def test_there_is_no_header_by_default(serve):
    http = (await serve()).http
    response = await http.options("/threads", headers=LISTED | PREFLIGHT)
    assert (response.status_code, cors(response)) == (404, {})
    assert cors(await http.get("/healthz", headers=LISTED)) == {}


async def test_a_listed_origin_may_write_and_read_even_errors(serve):
    runtime = await serve(config=policy())
    http, allowed = runtime.http, {"allow-origin": LISTED["origin"]}
    assert cors(await http.options("/threads", headers=LISTED | PREFLIGHT)) == {
        **allowed,
        "allow-methods": "GET, POST, DELETE, OPTIONS",
        "allow-headers": "x-auth",
        "max-age": "600",
    }
    responses = [
        await http.post("/threads/t/runs/stream", json=say("hi"), headers=LISTED),
        await http.get("/nope", headers=LISTED),
    ]
    await runtime.server.shutdown()
    responses.append(await http.get("/healthz", headers=LISTED))
    assert [(r.status_code, cors(r)) for r in responses] == [(s, allowed) for s in (200, 404, 503)]


async def test_an_unlisted_origin_gets_no_header_and_cannot_write(serve):
    http = (await serve(config=policy(credentials=True, exposeHeaders=["x-id"]))).http
    assert cors(await http.get("/healthz", headers=LISTED)) == {
        "allow-origin": LISTED["origin"],
        "allow-credentials": "true",
        "expose-headers": "x-id",
    }
    read = await http.get("/healthz", headers=OTHER)
    assert (read.status_code, cors(read)) == (200, {})
    assert cors(await http.options("/threads", headers=OTHER | PREFLIGHT)) == {}
    assert fault(await http.post("/threads", headers=OTHER)) == (403, "cross_site_request")


async def test_a_star_lists_every_origin(serve):
    response = await (await serve(config=policy("*"))).http.post("/threads", headers=OTHER)
    assert (response.status_code, cors(response)) == (200, {"allow-origin": "*"})


@pytest.mark.parametrize(
    "bad",
    [
        *map(policy, ([], "https://a.example", ["a.example"], ["https://a.example/app"], ["*"])),
        *map(policy, (["null"], ["https://*.example"], [1])),
        policy("*", credentials=True),
        policy(exposeHeaders=["a\r\nb"]),
        policy(maxAgeSeconds=-1),
    ],
)
def test_a_bad_policy_is_refused(bad):
    with pytest.raises(ConfigError, match=r"^server\.cors"):
        parse_config(bad)
