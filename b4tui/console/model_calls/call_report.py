"""A model call as a table's row, as a line of facts, and as JSON."""

from __future__ import annotations

from dataclasses import asdict

from b4tui.console.model_calls.call_list import ModelCall
from b4tui.console.model_calls.opened_call import OpenedCall
from b4tui.console.model_calls.prices import Price, price_of
from b4tui.core.app.folder import App
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.quantities import duration

COLUMNS = ("TURN", "BY", "MODEL", "IN", "CACHED", "OUT", "FIRST TOKEN", "TOOK", "COST", "ENDING")


def call_row(call: ModelCall, price: Price | None = None) -> list[str]:
    tokens = call.tokens
    counts = (tokens.input, tokens.cache_read, tokens.output) if tokens else (None,) * 3
    attempt = f", at attempt {len(call.retries) + 1}" if call.retries else ""
    return [
        str(call.turn),
        call.caller,
        call.model,
        *("" if count is None else f"{count:,}" for count in counts),
        *(duration(time - call.started) if time else "" for time in (call.first_token, call.ended)),
        str(price or price_of(call)),
        call.ending + attempt,
    ]


def call_facts(call: ModelCall, price: Price) -> str:
    cells = dict(zip(COLUMNS, call_row(call, price), strict=True))
    facts = [call.model, f"ended: {cells['ENDING']}" if call.ended else call.ending]
    if tokens := call.tokens:
        written = f", {tokens.cache_write:,} written to the cache" if tokens.cache_write else ""
        facts += [f"{tokens.input:,} in ({tokens.cache_read:,} cached{written})"]
        facts += [f"{tokens.output:,} out"]
    facts += [
        f"{name.lower()} {cells[name]}" for name in ("FIRST TOKEN", "TOOK", "COST") if cells[name]
    ]
    return " · ".join(filter(None, facts))


def call_json(app: App, thread_id: str, call: ModelCall) -> JsonObject:
    """The call with its bodies, which are null if they were past the cap. Blocks."""
    opened = OpenedCall(app, thread_id, call) if "request" in call.bodies else None
    dollars = price_of(call).dollars
    fields = asdict(call) | {
        "retries": [{"started": each.started, "ending": each.ending} for each in call.retries],
        "cost_usd": None if dollars is None else float(dollars),
        "request": opened and opened.request,
        "reply": opened and [asdict(part) for part in opened.reply],
    }
    del fields["bodies"]
    return fields
