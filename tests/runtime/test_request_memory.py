"""A request holds the whole thread, so none may wait for the garbage collector."""

import gc
import weakref

from b4tui.runtime.models.recording import recording_calls
from tests.support.replies import Caller
from tests.support.waiting import eventually


async def test_a_recorded_request_is_freed_when_its_call_ends(chat_app, llm):
    caller, requests = Caller(), []

    async def note(request):
        requests.append(weakref.ref(request))

    caller.model.http_async_client.event_hooks["request"].append(note)
    gc.disable()
    try:
        async with recording_calls(chat_app, "t", [], is_resume=False):
            await caller.ask()
        [request] = requests
        await eventually(lambda: request() is None)
    finally:
        gc.enable()
