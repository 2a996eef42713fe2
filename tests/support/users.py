"""An app with users, who name themselves in a header."""

from textwrap import dedent

from tests.support.runtime import calls

AUTH = """
from b4tui.sdk import Principal

def authenticate(request):
    name = request.headers.get("x-user")
    return Principal(id=name, org=request.headers.get("x-org")) if name else None
"""


def auth(more=""):
    return {"src/auth.py": AUTH + dedent(more)}


def called_by(runtime, name):
    """The runtime, whose client calls as `name` from now on."""
    runtime.http.headers.pop("x-user", None)
    runtime.http.headers.update({"x-user": name} if name else {})
    return runtime


async def tool_result(runtime, llm, user, tool, **args):
    """What the model gets for one call, in a thread of the user's own."""
    llm.queue(calls((tool, args)))
    events = await called_by(runtime, user).send(thread=f"of-{user}")
    assert not events.prompts
    return events.results[0]["content"].strip('"')
