"""A thread's latest request as a command line."""

from __future__ import annotations

import re
import shlex

from b4tui.client.address import Address, thread_path
from b4tui.console.session.services import Services
from b4tui.console.threads.conversation import Conversation
from b4tui.console.threads.run_input import run_input
from b4tui.core.errors import B4Error
from b4tui.core.text.json_text import dump_json
from b4tui.core.text.safe import SECRETS


def as_curl(services: Services, conversation: Conversation) -> str:
    """The `curl` command. Headers' values are left to shell variables, and secrets are masked."""
    route, message = conversation.route, conversation.transcript.last_message
    url = services.connection.status.url
    if not (route and message and conversation.thread_id and url):
        raise B4Error("There is no request to copy yet. Send a message first.")
    address = services.target.address or Address(url)
    body = {"route": route.key, "input": run_input(route, conversation.parameters, message)}
    body |= {"context": conversation.context} if conversation.context else {}
    words = ["curl", "-N", f"{address}{thread_path(conversation.thread_id, 'runs/stream')}"]
    words += ["-H", "content-type: application/json", "--data-raw", dump_json(body)]
    headers = (
        f'-H {shlex.quote(f"{name}: ")}"${{HEADER_{_variable(name)}}}"'
        for name in services.connection.sent_headers
    )
    return " ".join([SECRETS.mask(shlex.join(words)), *headers])


def _variable(header: str) -> str:
    return re.sub(r"\W", "_", header).upper()
