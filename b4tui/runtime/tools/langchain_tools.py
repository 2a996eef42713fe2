"""LangChain's tools, and functions with its injected parameters, as tools of this runtime."""

from __future__ import annotations

import inspect
import logging
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, Union, get_type_hints

import pydantic.v1
from langchain_core import tools as langchain
from langchain_core.messages import ToolCall, ToolMessage, convert_to_messages
from langchain_core.tools.base import get_all_basemodel_annotations
from langchain_core.utils.pydantic import get_fields, model_json_schema
from langgraph.types import Command

from b4tui.core.errors import B4Error
from b4tui.core.text.characters import well_formed
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.runtime.json_values import whole_result
from b4tui.runtime.tools.content_blocks import from_blocks
from b4tui.runtime.tools.injection import Filler, Injector, call_config, current_call, fill
from b4tui.runtime.tools.tool import (
    Action,
    RichResult,
    Tool,
    ToolError,
    by_schema,
    call_app,
    definition,
    invalid_arguments,
)

# LangChain passes these to a tool's function itself.
_CALLBACK_PARAMETERS = ("run_manager", "callbacks")
_ONE_TEXT = {"properties": {"input": {"type": "string"}}, "required": ["input"]}

logger = logging.getLogger(__name__)


def function_tool(name: str, function: Callable[..., Any], injector: Injector) -> Tool:
    fillers = injector.fillers(*_parameters(function))

    async def run(arguments: Mapping[str, Any]) -> Any:
        result = await call_app(partial(function, **arguments, **fill(fillers)))
        return _result(result) if isinstance(result, Command | ToolMessage) else result

    return Tool.from_planner(name, function, lambda **args: Action(partial(run, args)), fillers)


def langchain_tool(name: str, tool: langchain.BaseTool, injector: Injector) -> Tool:
    if tool.return_direct:
        raise TypeError("return_direct is not served, as a turn ends with a reply. Remove it")
    hints, optional = _parameters(_function_of(tool))
    model: Any = None
    if isinstance(tool.args_schema, dict):
        parameters = tool.args_schema
    elif isinstance(tool, langchain.Tool) and not tool.args_schema:
        parameters = _ONE_TEXT
    else:
        model = tool.get_input_schema()
        parameters = model_json_schema(tool.tool_call_schema)  # type: ignore[arg-type]
        # The function may mark what the schema does not, and the other way round.
        fields = get_all_basemodel_annotations(model)
        hints |= {key: _either(hint, hints.get(key)) for key, hint in fields.items()}
        optional |= {key for key, field in get_fields(model).items() if not _is_required(field)}
    fillers = injector.fillers(hints, optional)
    aliases = _aliases(model, fillers)
    hidden = {*fillers, *aliases.values(), *_CALLBACK_PARAMETERS}
    fillers = {aliases.get(key, key): filler for key, filler in fillers.items()}
    parameters = _without(parameters, hidden)

    def prepare(given: Mapping[str, Any]) -> Action:
        # What pydantic would ignore is refused, so that no other spelling reaches a hidden field.
        is_open = model is None or parameters.get("additionalProperties")
        unknown = [
            k for k in given if k in hidden or not (is_open or k in parameters["properties"])
        ]
        if unknown:
            raise invalid_arguments(name, f"{unknown[0]}: Extra inputs are not permitted")
        if model:
            checked = _by_model(name, model, given, fillers)
        else:
            checked = by_schema(name, parameters, given)
        arguments = {key: value for key, value in checked.items() if key not in hidden}
        return Action(partial(_invoke, tool, given, fillers), arguments=arguments)

    return Tool(name, definition(name, tool.description, parameters), prepare)


async def _invoke(
    tool: langchain.BaseTool, given: Mapping[str, Any], fillers: Mapping[str, Filler]
) -> RichResult:
    arguments = {**given, **fill(fillers)}
    call = ToolCall(name=tool.name, args=arguments, id=current_call.get().id, type="tool_call")
    # `ainvoke` would run a synchronous tool in the pool that the runtime's own work needs.
    invoke = tool.ainvoke if inspect.iscoroutinefunction(_function_of(tool)) else tool.invoke
    try:
        return _result(await call_app(partial(invoke, call, call_config())))
    except langchain.ToolException as error:
        raise ToolError(str(error)) from error


def _result(output: Any) -> RichResult:
    if isinstance(output, Command):
        return _command_result(output)
    if not isinstance(output, ToolMessage):
        raise ToolError("The tool ran, but it returned several messages or commands. Return one.")
    if isinstance(output.content, str):
        result = RichResult(well_formed(output.content))
    elif all(isinstance(block, str) for block in output.content):
        result = RichResult(well_formed(dump_json(output.content)))  # A list of strings is data.
    else:
        result = from_blocks(output.content)
    if output.status == "error":
        raise ToolError(result.text)
    try:
        return replace(result, artifact=whole_result(output.artifact))
    except B4Error as error:
        logger.warning("The artifact of %s was not stored: %s", output.name, error.__cause__)
        return result


def _command_result(command: Command[Any]) -> RichResult:
    """The message and the changes of state in a command's `update`."""
    for part in ("goto", "graph", "resume"):
        if getattr(command, part):
            raise ToolError(
                f"The tool ran, but it returned a Command with `{part}`, which needs a graph "
                "route. An agent serves only `update`."
            )
    state = dict(command.update or {})
    match convert_to_messages(state.pop("messages", [])):
        case [ToolMessage() as message]:
            return replace(_result(message), state=state)
    raise ToolError(
        'The tool ran, but its Command must have one ToolMessage in update["messages"].'
    )


def _function_of(tool: langchain.BaseTool) -> Callable[..., Any]:
    """The code that a call runs, preferring the asynchronous kind."""
    if isinstance(tool, langchain.StructuredTool | langchain.Tool) and (
        function := tool.coroutine or tool.func
    ):
        return function
    return tool._run if type(tool)._arun is langchain.BaseTool._arun else tool._arun


def _parameters(function: Callable[..., Any]) -> tuple[dict[str, Any], set[str]]:
    """A function's hints by parameter, and the parameters that have a default."""
    parameters = inspect.signature(function).parameters
    names = getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", {})
    hints: dict[str, Any] = {}
    for name, each in parameters.items():
        holder = SimpleNamespace(__annotations__={name: each.annotation})
        try:
            hints |= get_type_hints(holder, names, include_extras=True)
        except NameError as error:
            # LangChain allows a hint that is imported only for type checking.
            if re.search("Injected|ToolRuntime|RunnableConfig", str(each.annotation)):
                raise TypeError(f"the hint of {name} cannot be read: {error}") from error
    return hints, {name for name, each in parameters.items() if each.default is not each.empty}


def _either(hint: Any, other: Any) -> Any:
    return hint if other is None else Union[hint, other]  # noqa: UP007 - hints may lack `|`.


def _is_required(field: Any) -> bool:
    return bool(field.is_required() if hasattr(field, "is_required") else field.required)


def _aliases(model: Any, names: Collection[str]) -> dict[str, str]:
    fields = get_fields(model) if model else {}
    return {name: field.alias for name, field in fields.items() if name in names and field.alias}


def _without(parameters: JsonObject, hidden: Collection[str]) -> JsonObject:
    offered = {k: v for k, v in parameters.get("properties", {}).items() if k not in hidden}
    required = [key for key in parameters.get("required", ()) if key not in hidden]
    rest = {key: value for key, value in parameters.items() if key != "required"}
    return rest | {"properties": offered} | ({"required": required} if required else {})


def _by_model(
    name: str, model: Any, given: Mapping[str, Any], fillers: Mapping[str, Filler]
) -> Mapping[str, Any]:
    """The arguments after the tool's own model and its validators."""
    # Edited arguments are checked before their run starts, when there is nothing to inject.
    is_running = current_call.get(None) is not None
    try:
        values = model(**given, **(fill(fillers) if is_running else {}))
    except (pydantic.ValidationError, pydantic.v1.ValidationError) as error:
        found = [e for e in error.errors() if is_running or not fillers.keys() & e["loc"][:1]]
        if not found:
            return given
        text = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in found)
        raise invalid_arguments(name, text) from error
    return dict(values)
