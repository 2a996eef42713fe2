import json

from tests.support.runtime import answers, bash, fault, say

ONCE = {"interruptId": "perm-1", "status": "resolved", "payload": "once"}


async def test_threads_are_created_and_read(serve):
    http = (await serve()).http
    assert (await http.get("/healthz")).json() == {"status": "ready"}
    assert (await http.get("/readyz")).json()["checks"]["threadsStore"] == {"status": "ok"}

    thread = (await http.post("/threads", json={"metadata": {"a": 1}, "thread_id": "x"})).json()

    assert (thread["thread_id"][:2], thread["metadata"], thread["status"]) == (
        "t-",
        {"a": 1},
        "idle",
    )
    assert (await http.get(f"/threads/{thread['thread_id']}")).json() == thread


async def test_bad_requests_get_b4s_errors(serve):
    http = (await serve()).http
    new = f"/threads/{(await http.post('/threads')).json()['thread_id']}"
    resume = json.dumps({"route": "/chat#agent", "resume": [ONCE]})
    cases = [
        ("GET /nope", None, 404, "Not found"),
        ("PUT /threads", None, 404, "Not found"),
        ("GET /healthz/", None, 404, "Not found"),
        ("POST /threads", "{", 400, "Malformed request body"),
        ("POST /threads", b"\xff", 400, "Malformed request body"),
        ("POST /threads", "[" * 100_000, 400, "Malformed request body"),
        ("POST /threads", '{"metadata": []}', 400, "metadata must be an object"),
        ("POST /threads", '{"workspace": {}}', 400, "workspace_not_accepted"),
        ("POST /threads/x/runs/wait", '{"route": "/x#agent"}', 404, "Unknown route: /x#agent"),
        ("POST /threads/x/runs/stream", " " * (8 * 2**20 + 1), 413, "payload_too_large"),
        ("GET /threads/x", None, 404, "Thread not found"),
        ("GET /threads/x/state", None, 404, "No checkpoint found for thread"),
        ("GET /threads/x/runs/stream", None, 404, "thread_not_found"),
        ("GET /threads/x/pending_interrupts", None, 404, "thread_not_found"),
        ("POST /threads/x/cancel", None, 404, "thread_not_found"),
        (f"POST {new}/resume", resume, 404, "thread_not_found"),
        (f"POST {new}/cancel", None, 409, "no_run_in_flight"),
        (f"GET {new}/runs/stream", None, 409, "thread_route_unknown"),
        (f"GET {new}/pending_interrupts", None, 409, "thread_route_unknown"),
    ]
    for request, content, *expected in cases:
        assert fault(await http.request(*request.split(), content=content)) == tuple(expected)


async def test_a_wrong_resume_is_refused_and_changes_nothing(serve, llm):
    runtime = await serve()
    llm.queue(bash("touch a", "touch b"))
    good = answers((await runtime.send()).prompts, ["once", "once"])
    first, second = good["resume"]

    async def resume(entries, **extra):
        body = {**good, "resume": entries, **extra}
        return fault(await runtime.http.post("/threads/t/resume", json=body))

    for change in ({"payload": "yes"}, {"grant": None}, {"status": "cancelled"}, {"x": 1}):
        assert await resume([first, second | change]) == (400, "Malformed resume request body")
    assert await resume([first, second], x=1) == (400, "Malformed resume request body")
    assert await resume([]) == (409, "resume_required")
    for entries in ([first], [first, first], [first, second, ONCE]):
        assert await resume(entries) == (409, "interrupt_set_mismatch")

    cancelled = {"interruptId": second["interruptId"], "status": "cancelled"}
    events = await runtime.stream("resume", {"route": "/other#agent", "resume": [first, cancelled]})
    assert (events.outcomes, runtime.file("b")) == (["completed", "denied"], None)
    assert await resume([first, second]) == (409, "stale_interrupt")


async def test_web_pages_cannot_start_a_run(serve, llm):
    http = (await serve()).http

    def post(headers):
        return http.post("/threads/t/runs/wait", json=say("hi"), headers=headers)

    assert fault(await post({"host": "localhost.example.com"})) == (403, "host_not_allowed")
    assert (await http.get("/healthz", headers={"host": "example.com"})).status_code == 403
    for headers in (
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"origin": "https://example.com"},
        {"origin": "null"},
    ):
        assert fault(await post(headers)) == (403, "cross_site_request")
    assert llm.requests == []
    assert (await post({"host": "localhost:1", "origin": "http://localhost:1"})).status_code == 200
