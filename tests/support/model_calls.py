"""Reading a thread's recorded model calls."""

from b4tui.console.model_calls.call_list import list_calls
from b4tui.console.model_calls.opened_call import OpenedCall
from b4tui.core.model_calls.call_files import CallFiles


def listed(app, thread="t"):
    return list_calls(CallFiles(app, thread))


def opened(app, thread="t", **options):
    return [OpenedCall(app, thread, call, **options) for call in listed(app, thread)]


def stored(app, thread="t"):
    """All the bytes of a thread's records, after a check that only their owner can read them."""
    files = list(CallFiles(app, thread).folder.iterdir())
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}
    return b"".join(file.read_bytes() for file in files)


def growing_requests(count, result_size):
    """The requests of a run that reads one file after another, and changes its plan at each."""
    history = [{"role": "user", "content": "Read them all, s'il vous plaît."}]
    tools = [{"type": "function", "function": {"name": f"tool{n}"}} for n in range(20)]
    for n in range(count):
        call = {"id": f"c{n}", "function": {"name": "readFile", "arguments": f'{{"path":"{n}"}}'}}
        history += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{n}", "content": f"{n:04} " * (result_size // 5)},
        ]
        system = {"role": "system", "content": f"{'Be brief. ' * 1000}\n\n# Planning\n\nStep {n}"}
        yield {"messages": [system, *history], "model": "test", "tools": tools, "stream": True}
