"""`tools`: what a route's model is offered, and one call with no model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from b4tui.cli.support.options import (
    AsJson,
    Cwd,
    EnvFile,
    Headers,
    Params,
    Url,
    find_target,
    json_object,
    named_values,
)
from b4tui.cli.support.printing import say, say_json, say_table, warn
from b4tui.core.errors import B4Error
from b4tui.core.text import safe
from b4tui.core.text.json_text import JsonObject

if TYPE_CHECKING:
    from b4tui.console.session.services import Services
    from b4tui.core.app.routes import Route, RouteTool

DESCRIPTION_CHARS = 80

tools = typer.Typer(help="List a route's tools, or call one.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(tools, name="tools")

RouteName = Annotated[str, typer.Argument(help="Such as /chat.")]


@tools.command("list")
def list_tools(
    route: RouteName,
    cwd: Cwd = None,
    env_file: EnvFile = None,
    url: Url = None,
    headers: Headers = None,
    as_json: AsJson = False,
) -> None:
    """List what the route's model is offered."""
    from b4tui.cli.support.command_runtime import with_runtime
    from b4tui.console.threads.hand_calls import offered_tools

    async def offered(services: Services) -> list[RouteTool]:
        return await offered_tools(services, await _route(services, route))

    found = with_runtime(find_target(cwd, url, headers, env_file), offered)
    if as_json:
        say_json(
            [
                {
                    "name": t.name,
                    "description": t.description,
                    "parameters": t.parameters,
                    "asks": t.needs_approval,
                }
                for t in found
            ]
        )
        return
    rows = (
        [
            tool.name,
            "asks" * tool.needs_approval,
            safe.prose(safe.line(tool.description), DESCRIPTION_CHARS),
        ]
        for tool in found
    )
    say_table(["TOOL", "", "DESCRIPTION"], rows, "This route has no tools.")


@tools.command()
def call(
    route: RouteName,
    name: Annotated[str, typer.Argument(help="The tool.")],
    arguments: Annotated[str, typer.Argument(metavar="JSON", help="Its arguments.")] = "{}",
    param: Params = None,
    cwd: Cwd = None,
    env_file: EnvFile = None,
    url: Url = None,
    headers: Headers = None,
    as_json: AsJson = False,
) -> None:
    """Call a tool with no model. The result goes to stdout, all else to stderr.

    On a terminal it asks if a rule says so. Elsewhere it leaves the call waiting, and exits 1.
    """
    from b4tui.cli.support.command_runtime import with_runtime

    args, parameters = json_object(arguments, "JSON"), named_values(param)
    target = find_target(cwd, url, headers, env_file)
    if not with_runtime(
        target, lambda services: _call(services, route, name, args, parameters, as_json)
    ):
        raise typer.Exit(1)


async def _call(
    services: Services,
    route_name: str,
    name: str,
    args: JsonObject,
    parameters: dict[str, str],
    as_json: bool,
) -> bool:
    from b4tui.cli.support.run_turn import open_conversation, see_through
    from b4tui.cli.support.turn_printer import TurnPrinter
    from b4tui.console.threads.hand_calls import call_by_hand, callable_tool, require_parameters

    route = await _route(services, route_name)
    await callable_tool(services, route, name)
    require_parameters(route, parameters, "Give it with --param NAME=VALUE.")
    conversation = await open_conversation(services, None)
    conversation.route, conversation.parameters = route, parameters
    printer = TurnPrinter(services, conversation, answers=False)
    call_by_hand(conversation, name, args)
    finished = await see_through(services, conversation, printer)
    if (made := next(iter(conversation.transcript.calls), None)) is None:
        raise B4Error("The call was not made.")
    block = made.block
    succeeded = finished and block.status == "completed"
    if as_json:
        report = {"threadId": conversation.thread_id, "status": block.status, "result": made.value}
        say_json(report | block.diagnostics.to_json())
    elif block.result is not None:
        (say if succeeded else warn)(block.result)
    return succeeded


async def _route(services: Services, name: str) -> Route:
    from b4tui.core.app.routes import Route, find_route

    description = await services.connection.described()
    return find_route(description.routes, name) if description else Route.parse(name)
