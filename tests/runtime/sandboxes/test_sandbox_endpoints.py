import asyncio
import base64
import hashlib
import json
import subprocess
import threading
from contextlib import aclosing, contextmanager
from dataclasses import replace
from unittest import mock

import pytest

from b4tui.client.address import Address
from b4tui.client.client import AgentClient
from b4tui.client.errors import RefusedError, UnsupportedError
from b4tui.runtime.http import sandbox_endpoints
from b4tui.runtime.sandboxes.uploads import MAX_CREATES, Uploads
from b4tui.sdk.sandbox.host_files import HostFiles
from tests.support.apps import write_app
from tests.support.runtime import CHAT, Runtime, bash, fault, say
from tests.support.sandboxed_app import (
    SEEDED,
    needs_bubblewrap,
    sandboxed,
    stdout,
    stored_names,
)
from tests.support.waiting import eventually

pytestmark = needs_bubblewrap

AUTH = {
    "src/auth.py": """
        from b4tui.sdk import Principal
        def authenticate(request): return Principal(request.headers.get("x-user", "ann"))
    """
}
BOB = {"x-user": "bob"}
TAKES_UPLOADS = "'workspace': lambda thread_id, metadata, staged: staged"


def client_of(runtime):
    client = AgentClient(Address(str(runtime.http.base_url).rstrip("/")))
    client.aclose = client.close
    return aclosing(client)


def bundle(files):
    """B4's bundle of {path: bytes}, in the order given."""
    rows = [[path, base64.b64encode(data).decode(), False] for path, data in files.items()]
    text = json.dumps(["b4-workspace-source-v1", rows], separators=(",", ":"))
    listed = [dict(zip(("path", "base64", "executable"), row, strict=True)) for row in rows]
    return {"version": 1, "digest": hashlib.sha256(text.encode()).hexdigest(), "files": listed}


def upload(runtime, source, **options):
    return runtime.http.put(f"/workspace/sources/{source['digest']}", json=source, **options)


def create(runtime, source, headers=None, **more):
    body = {"workspace": {"sourceDigest": source["digest"], **more}}
    return runtime.http.post("/threads", json=body, headers=headers)


async def test_the_client_sees_limits_changes_and_bytes_and_opens_a_shell(serve, llm):
    seed = {f"workspace/{name}": "seed" for name in ("same", "gone", "edited", "mode", "swapped")}
    names = [*(name.split("/")[1] for name in seed), "notes.txt"]
    keys = f"'workspace': {{'source': {{'directory': 'workspace', 'include': {names}}}}}"
    runtime = await serve(seed | sandboxed(f"{keys}, 'env': {{'TOKEN': 'hush-hush'}}"))
    config = runtime.app.config_file

    async with client_of(runtime) as client:
        thread = (await client.create_thread()).thread_id
        before = await client.sandbox(thread)
        with pytest.raises(RefusedError, match="no sandbox yet"):
            await client.sandbox_shell(thread)
        await stdout(
            runtime,
            llm,
            "touch same; rm gone swapped; printf SEED > edited; chmod +x mode; mkfifo pipe;"
            f"ln -s {config} swapped; ln -s {config.parent} out; ln -s edited in;"
            "mkdir -p new tool-outputs; printf '\\0\\377' > 'new/a b'; touch tool-outputs/o.txt",
            thread,
        )
        after, found = await client.sandbox(thread), await client.sandbox_changes(thread)

        assert (before.state, before.network, before.provider) == ("none", "deny", "bubblewrap")
        assert after == replace(before, state="running", source_digest=after.source_digest)
        assert [(change.path, change.status, change.kind) for change in found.changes] == [
            ("edited", "changed", "file"),
            ("gone", "removed", "file"),
            ("in", "added", "link"),
            ("mode", "changed", "file"),
            ("new/a b", "added", "file"),
            ("out", "added", "link"),
            ("pipe", "added", "other"),
            ("swapped", "changed", "link"),
        ]
        assert [output.path for output in found.outputs] == ["tool-outputs/o.txt"]
        assert await client.sandbox_file(thread, "new/a b") == b"\0\xff"
        assert await client.sandbox_file(thread, "/workspace/in") == b"SEED"
        assert await client.sandbox_file(thread, "./edited", seeded=True) == b"seed"
        assert await client.sandbox_file(thread, "gone") is None
        assert await client.sandbox_file(thread, "new/a b", seeded=True) is None
        for path in ("swapped", "out/b4.config.py", str(config), "../x", "pipe", "new", "a\0"):
            with pytest.raises(RefusedError, match="Cannot read"):
                await client.sandbox_file(thread, path)

        argv = await client.sandbox_shell(thread)
        typed = "cat edited; echo $TOKEN; exit\n"
        shell = await asyncio.to_thread(
            subprocess.run, argv, input=typed, capture_output=True, text=True, timeout=20
        )
        assert ("SEEDhush-hush" in shell.stdout, "hush" in " ".join(argv)) == (True, False)


async def test_without_a_sandbox_or_the_debugger_none_can_be_looked_into(serve, tmp_path):
    async with client_of(await serve()) as client:
        with pytest.raises(UnsupportedError):
            await client.sandbox((await client.create_thread()).thread_id)

    app = replace(write_app(tmp_path / "app", CHAT | sandboxed()), deployed=True)
    async with Runtime.serving(app) as runtime:
        await runtime.send()
        for path in ("", "/changes", "/file?path=a"):
            assert fault(await runtime.http.get(f"/threads/t/sandbox{path}"))[1] == "debugger_off"
        assert fault(await runtime.http.post("/threads/t/sandbox/shell"))[1] == "debugger_off"


async def test_inspection_gives_every_file_as_text_or_refuses(serve, llm):
    runtime = await serve(AUTH | sandboxed(f"{SEEDED}, 'workspaceRead': 'http'"))

    def inspect(thread="t", headers=None, **body):
        return runtime.http.post(f"/threads/{thread}/workspace/inspect", json=body, headers=headers)

    unused = (await runtime.http.post("/threads")).json()["thread_id"]
    await stdout(
        runtime,
        llm,
        "mkdir -p d/skip bin x; printf '\\357\\273\\277é' > d/a; echo no > d/skip/b;"
        "ln -s /usr sys; printf '\\0' > bin/zero; touch x/run; chmod +x x/run",
    )
    usual = {"excludeRootDirectories": ["bin", "x"], "expectedRootSymlinks": {"sys": "/usr"}}
    whole = await inspect(**usual, ignorePrefixes=["d/skip/"])

    assert whole.headers["cache-control"] == "no-store"
    assert whole.json()["sourceDigest"] == bundle({"notes.txt": b"one\ntwo\nthree\n"})["digest"]
    assert whole.json()["inspection"] == {
        "files": {"d/a": "\ufeffé", "notes.txt": "one\ntwo\nthree\n"},
        "symlinks": {"sys": "/usr"},
        "totalBytes": 22,
        "entries": 8,
    }
    assert (await inspect(root="d/skip")).json()["inspection"]["files"] == {"b": "no\n"}
    for body in (
        {"root": "bin"},
        {"root": "x"},
        usual | {"expectedRootSymlinks": {}},
        usual | {"expectedRootSymlinks": {"sys": "/usr", "notes.txt": "/etc"}},
        usual | {"excludeRootDirectories": ["bin", "x", "notes.txt"]},
        usual | {"maxEntries": 7},
        usual | {"maxFileBytes": 13},
        usual | {"maxTotalBytes": 21},
    ):
        assert fault(await inspect(**body)) == (422, "workspace_inspection_refused"), body
    for root, kind in (("nope", "absent"), ("sys/bin", "not_directory")):
        details = (await inspect(root=root)).json()["error"]["details"]
        assert details == {"code": "workspace_root_missing", "root": root, "kind": kind}
    for body in ({"root": "d/.."}, {"root": "/d"}, {"root": "."}, {"maxEntries": 10_001}, {"x": 1}):
        assert fault(await inspect(**body)) == (400, "invalid_request"), body
    assert fault(await inspect(root="d" * 70_000)) == (413, "payload_too_large")
    assert fault(await inspect(unused)) == (404, "workspace_not_found")
    assert fault(await inspect(headers=BOB)) == (404, "thread_not_found")
    for path in ("", "/changes", "/file?path=notes.txt"):
        assert (await runtime.http.get(f"/threads/t/sandbox{path}", headers=BOB)).status_code == 404
    assert (await runtime.http.post("/threads/t/sandbox/shell", headers=BOB)).status_code == 403

    llm.queue(bash("touch started; sleep 20"))
    _, running = runtime.in_background(body=say("go"))
    await eventually(lambda: "started" in stored_names(runtime.app))
    assert fault(await inspect(root="d")) == (409, "run_in_flight")
    await runtime.http.post("/threads/t/cancel")
    await running
    assert fault(await upload(runtime, bundle({}))) == (404, "Not found")
    assert fault(await create(runtime, bundle({}))) == (400, "workspace_not_accepted")


@contextmanager
def held_back(kind, method):
    """Calls of a blocking method wait until the block ends. Gives the list of those that began."""
    original, begun, go_on = getattr(kind, method), [], threading.Event()

    def wait_first(*arguments):
        begun.append(arguments)
        go_on.wait(20)
        return original(*arguments)

    with mock.patch.object(kind, method, wait_first):
        try:
            yield begun
        finally:
            go_on.set()


async def test_a_slow_large_or_deep_inspection_is_refused_and_frees_the_thread(serve, llm):
    keys = f"{SEEDED}, 'workspaceRead': 'http'"
    runtime = await serve(AUTH | sandboxed(f"{keys}, 'workspaceReadTimeoutMs': 1000"))

    def inspect(**body):
        return runtime.http.post("/threads/t/workspace/inspect", json=body)

    await stdout(runtime, llm, "mkdir d; echo text > d/$'\\xff'")
    with held_back(HostFiles, "read_file"):
        assert fault(await inspect()) == (504, "workspace_read_timeout")
        await stdout(runtime, llm, "true")

    runtime = await serve(AUTH | sandboxed(keys))  # On a busy machine, the rest can be as slow.
    whole = await inspect(root="d")
    assert whole.json()["inspection"]["files"] == {"\udcff": "text\n"}
    with mock.patch.object(sandbox_endpoints, "MAX_INSPECTION_BYTES", len(whole.content)):
        assert (await inspect(root="d")).status_code == 200
        assert fault(await inspect()) == (422, "workspace_response_too_large")

    await stdout(runtime, llm, "mkdir -p $(printf 'a/%.0s' {1..210})")
    assert fault(await inspect()) == (422, "workspace_inspection_refused")
    assert fault(await runtime.http.get("/threads/t/sandbox/changes")) == (422, "file_not_readable")


async def test_only_a_few_threads_are_given_an_upload_at_once(serve):
    runtime = await serve(AUTH | sandboxed(f"{TAKES_UPLOADS}, 'stagedWorkspaces': True"))
    await upload(runtime, source := bundle({"a": b"1"}))

    with held_back(Uploads, "_check") as begun:
        creates = asyncio.gather(*(create(runtime, source) for _ in range(MAX_CREATES)))
        await eventually(lambda: len(begun) == MAX_CREATES)
        rival = await create(runtime, source)

    assert fault(rival) == (429, "workspace_create_in_flight")
    assert rival.headers["retry-after"] == "1"
    assert {each.status_code for each in (*await creates, await create(runtime, source))} == {200}


async def test_an_upload_seeds_the_thread_that_its_uploader_names_it_for(serve, llm):
    files = AUTH | sandboxed(f"{TAKES_UPLOADS}, 'stagedWorkspaces': {{'maxStagedBytes': 100}}")
    runtime = await serve(files)
    source, other = bundle({"a/b.txt": b"staged"}), bundle({"big": b"x" * 90})

    assert [(await upload(runtime, source)).status_code for _ in range(2)] == [201, 200]
    assert fault(await upload(runtime, other)) == (507, "staged_quota_exceeded")
    assert fault(await create(runtime, source, BOB)) == (403, "thread_access_denied")
    clash = [{"path": "a", "target": "/usr"}]
    assert fault(await create(runtime, source, environmentLinks=clash))[1] == "workspace_invalid"
    assert fault(await create(runtime, source, extra=1)) == (400, "invalid_request")
    links = [{"path": "sys", "target": "/usr"}]
    thread = (await create(runtime, source, environmentLinks=links)).json()["thread_id"]

    def age_uploads():
        records = runtime.server._service.workspaces.sandboxes.records
        with records._database.transaction() as connection:
            connection.execute("UPDATE sources SET uploaded_at = 1")

    age_uploads()
    runtime = await serve(files)
    assert await stdout(runtime, llm, "cat a/b.txt; readlink sys", thread) == "staged/usr\n"
    inspected = await runtime.http.post(f"/threads/{thread}/workspace/inspect")
    assert fault(inspected) == (404, "Not found")
    await runtime.http.delete(f"/threads/{thread}")
    assert (await upload(runtime, other)).status_code == 201


async def test_a_bad_or_slow_upload_is_refused_with_b4s_code(serve):
    policy = "from b4tui.sdk.auth import permit\ndef fallback(request): return permit()"
    limits = "'stagedWorkspaces': {'maxUploadBytes': 1000, 'uploadTimeoutMs': 1000}"
    runtime = await serve(
        {"src/thread_access.py": policy} | sandboxed(f"{TAKES_UPLOADS}, {limits}")
    )
    good = bundle({"a": b"1"})
    url = f"/workspace/sources/{good['digest']}"

    for source in (
        bundle({"b": b"", "a": b""}),
        bundle({"../a": b""}),
        bundle({"A": b"", "a": b""}),
        good | {"digest": "0" * 64},
        good | {"files": [good["files"][0] | {"base64": "MR=="}]},
        good | {"version": 2},
    ):
        assert fault(await upload(runtime, source)) == (422, "workspace_source_invalid"), source
    assert fault(await upload(runtime, good | {"digest": "AB"})) == (400, "invalid_request")
    assert fault(await upload(runtime, bundle({"a": b"x" * 999}))) == (413, "payload_too_large")
    assert fault(await runtime.http.put(url, content="{")) == (400, "invalid_request")
    assert fault(await runtime.http.put(url, json=bundle({}))) == (400, "digest_mismatch")
    assert fault(await create(runtime, good)) == (422, "workspace_source_not_held")

    host, port = runtime.http.base_url.host, runtime.http.base_url.port
    reader, writer = await asyncio.open_connection(host, port)
    writer.write(f"PUT {url} HTTP/1.1\r\nhost: {host}:{port}\r\ncontent-length: 9\r\n\r\n".encode())
    uploads = runtime.server._service.workspaces.sandboxes.uploads
    await eventually(lambda: uploads._is_uploading)
    rival = await upload(runtime, good)
    assert (fault(rival), rival.headers["retry-after"]) == ((429, "upload_in_flight"), "1")
    assert b" 408 " in await reader.readline()
    writer.close()
    assert (await upload(runtime, good)).status_code == 201
