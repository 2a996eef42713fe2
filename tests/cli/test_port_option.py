"""`--port 0`, which `dev` and `inspect` take as `start` does."""

import re

import httpx
import pytest
import typer

from b4tui.cli.support.options import find_target
from tests.support.terminal import Terminal


def test_dev_takes_a_free_port_and_a_console_shares_it(chat_app):
    with Terminal("dev", "--port", "0", cwd=chat_app.root) as dev:
        address = re.compile(r"http://127\.0\.0\.1:(\d+)\s")
        dev.until(lambda: address.search(dev.text))
        port = address.search(dev.text)[1]
        with Terminal("inspect", "--port", "0", cwd=chat_app.root) as console:
            console.see(f":{port}", "ready")
        assert httpx.get(f"http://127.0.0.1:{port}/healthz", trust_env=False).status_code == 200


def test_two_free_ports_do_not_clash_and_a_url_takes_no_port(chat_app):
    assert find_target(chat_app.root, port=0, debug_port=0).debug_port == 0
    with pytest.raises(typer.BadParameter, match="must differ"):
        find_target(chat_app.root, port=8123, debug_port=8123)
    with pytest.raises(typer.BadParameter, match="no runtime is started"):
        find_target(chat_app.root, url="http://agents.invalid", port=0)
