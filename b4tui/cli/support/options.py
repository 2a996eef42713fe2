"""The options that several commands share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from b4tui.cli.support.printing import warn
from b4tui.core.app.folder import find_app
from b4tui.core.errors import B4Error
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.safe import SECRETS

if TYPE_CHECKING:
    from b4tui.console.session.target import Target
    from b4tui.console.stores import Stores

Cwd = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Look for the app from this folder upwards.")
]
EnvFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The env file, relative to the app's root.")
]
Port = Annotated[
    int | None,
    typer.Option(min=0, max=65535, metavar="N", help="The runtime's port. Default: 0, a free one."),
]
AllowOtherUsers = Annotated[
    bool,
    typer.Option("--allow-other-users", help="Let every user of this machine reach the dev port."),
]
DebugPort = Annotated[
    int | None,
    typer.Option(
        min=0, max=65535, metavar="N", help="Let a debugger attach here. 0 takes a free port."
    ),
]
Params = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE", help="A dynamic segment's value. May be repeated."),
]
Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="Use this running server instead of starting one."),
]
Headers = Annotated[
    list[str] | None,
    typer.Option(
        "--header", metavar='"NAME: VALUE"', help="Send this with each request. May be repeated."
    ),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@contextmanager
def open_stores(target: Target) -> Iterator[Stores]:
    with target.stores(SECRETS) as stores:
        if notice := stores.summary().notice:
            warn(f"warning: {notice}")
        yield stores


def named_values(params: list[str] | None) -> dict[str, str]:
    pairs = [text.partition("=") for text in params or ()]
    if not all(name and sign for name, sign, _ in pairs):
        raise typer.BadParameter("it must be NAME=VALUE", param_hint="--param")
    return {name: value for name, _, value in pairs}


def json_object(text: str, option: str) -> JsonObject:
    from b4tui.core.memory.validation.record_fields import parse_json

    try:
        if isinstance(value := parse_json(text), dict):
            return value
        raise B4Error('it must be a JSON object, such as {"name": "value"}')
    except B4Error as error:
        raise typer.BadParameter(str(error), param_hint=option) from error


def find_target(
    cwd: Path | None,
    url: str | None = None,
    headers: list[str] | None = None,
    env_file: Path | None = None,
    port: int | None = None,
    *,
    allow_other_users: bool = False,
    debug_port: int | None = None,
) -> Target:
    """The target that the options name. A URL stands alone unless `cwd` names its app."""
    from b4tui.client.address import Address, header_secrets, parse_headers
    from b4tui.console.session.target import Target

    if port is not None and url is not None:
        raise typer.BadParameter("with --url no runtime is started", param_hint="--port")
    port = port or None  # 0 asks for a free port, which is the default.
    if debug_port is not None and (url is not None or debug_port == port):
        why = "with --url no runtime is started" if url else "it must differ from --port"
        raise typer.BadParameter(why, param_hint="--debug-port")
    app = find_app(cwd or Path()) if cwd or url is None else None
    title = app.read_title() if app else ""
    if url is not None:
        target = Target(app, Address.parse(url, headers or ()), env_file, title=title)
    elif app and env_file and not (app.root / env_file).is_file():
        raise B4Error(
            f"There is no env file {app.root / env_file}. "
            "A relative --env-file starts at the app's root."
        )
    else:
        given = parse_headers(headers or ())
        target = Target(app, None, env_file, port, allow_other_users, given, title, debug_port)
    if allow_other_users and (url is not None or not target.traits.guards_port):
        why = "with --url no runtime is started" if url else "B4's port is open to every user"
        raise typer.BadParameter(why, param_hint="--allow-other-users")
    SECRETS.add(target.address.secrets if target.address else header_secrets(target.headers))
    return target
