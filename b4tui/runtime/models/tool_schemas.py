"""Tool definitions in a form that reaches each provider whole, and that it accepts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from b4tui.core.text.json_text import JsonObject, dump_json

if TYPE_CHECKING:  # The bridge describes tools too, and starts without LangChain.
    from langchain_core.language_models import BaseChatModel, LanguageModelInput
    from langchain_core.messages import AIMessage
    from langchain_core.runnables import Runnable

_DEFINITIONS = "#/$defs/"
_OLLAMA_KEYWORDS = ("type", "items", "enum")


def with_tools(
    model: BaseChatModel, provider: str, tools: Sequence[JsonObject]
) -> Runnable[LanguageModelInput, AIMessage]:
    """The model, offered these tools, which are in OpenAI's form."""
    if not tools:
        return model
    functions = [
        {**tool["function"], "parameters": portable(tool["function"]["parameters"])}
        for tool in tools
    ]
    if provider == "google_genai":
        return model.bind(tools=[_gemini_tool(functions)])
    if provider == "ollama":
        functions = [f | {"parameters": _for_ollama(f["parameters"])} for f in functions]
    return model.bind_tools([{"type": "function", "function": f} for f in functions])


def portable(parameters: JsonObject) -> JsonObject:
    """The schema with no reference but those of a recursive type: chat templates follow none."""
    definitions = parameters.get("$defs", {})
    recursive: list[str] = []

    def rewrite(schema: Any, within: tuple[str, ...]) -> Any:
        if not isinstance(schema, dict):
            return schema
        name = schema.get("$ref", "").removeprefix(_DEFINITIONS)
        if name in within and name not in recursive:
            recursive.append(name)
        if name in definitions and name not in within:
            beside = {key: value for key, value in schema.items() if key != "$ref"}
            return rewrite(definitions[name] | beside, (*within, name))
        return _accepted(_map_subschemas(schema, partial(rewrite, within=within)))

    schema: JsonObject = rewrite(parameters, ())
    for name in recursive:  # Rewriting one can add another to the list.
        schema.setdefault("$defs", {})[name] = rewrite(definitions[name], (name,))
    return schema


def _map_subschemas(schema: JsonObject, change: Callable[[Any], Any]) -> JsonObject:
    result: JsonObject = {}
    for key, value in schema.items():
        if key in ("properties", "patternProperties"):
            result[key] = {name: change(child) for name, child in value.items()}
        elif key in ("anyOf", "oneOf", "allOf", "prefixItems"):
            result[key] = [change(child) for child in value]
        elif key in ("items", "additionalProperties", "propertyNames"):
            result[key] = change(value)
        elif key not in ("$defs", "discriminator"):  # A discriminator holds references.
            result[key] = value
    return result


def _accepted(schema: JsonObject) -> JsonObject:
    if schema.get("type") == "array" and "items" not in schema:  # OpenAI insists on it.
        schema["items"] = _any_of(schema.get("prefixItems", []))
    # The template of gpt-oss fails on a choice whose default is not a string.
    if ("enum" in schema or "oneOf" in schema) and not isinstance(schema.get("default", ""), str):
        default = f"Default: {dump_json(schema.pop('default'))}"
        schema["description"] = f"{schema.get('description', '')} {default}".strip()
    return schema


def _any_of(schemas: Sequence[JsonObject]) -> JsonObject:
    distinct = list({dump_json(schema): schema for schema in schemas}.values())
    return {"anyOf": distinct} if len(distinct) > 1 else next(iter(distinct), {})


def _gemini_tool(functions: Sequence[JsonObject]) -> Any:
    """The tools for Gemini, as JSON Schema. LangChain's conversion loses limits and tuples."""
    from google.genai import types

    declarations = [
        types.FunctionDeclaration(
            name=function["name"],
            description=function.get("description"),
            parameters_json_schema=function["parameters"],
        )
        for function in functions
    ]
    return types.Tool(function_declarations=declarations)


def _for_ollama(parameters: JsonObject) -> JsonObject:
    properties = parameters.get("properties", {})
    return parameters | {"properties": {n: _ollama_property(s) for n, s in properties.items()}}


def _ollama_property(schema: JsonObject) -> JsonObject:
    """A parameter for Ollama, whose client sends four keywords. The rest go in its text."""
    rest = {key: value for key, value in schema.items() if key != "title"}
    options = rest.get("anyOf") or rest.get("oneOf") or []
    given = [option for option in options if option.get("type") != "null"]
    if len(given) == 1:
        rest = given[0] | {k: v for k, v in rest.items() if k not in ("anyOf", "oneOf")}
    kept = {key: rest.pop(key) for key in _OLLAMA_KEYWORDS if key in rest}
    if options or "type" not in kept:
        kept["type"] = _types(options or [{}])
    description = rest.pop("description", "")
    return kept | {"description": f"{description} {dump_json(rest) if rest else ''}".strip()}


def _types(options: Sequence[JsonObject]) -> list[str]:
    """The types that these alternatives allow. One that names none allows all."""
    if any(not isinstance(option.get("type"), str) for option in options):
        return ["string", "number", "boolean", "object", "array", "null"]
    return list(dict.fromkeys(option["type"] for option in options))
