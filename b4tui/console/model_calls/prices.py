"""What a call cost, by the table that comes with genai-prices. Nothing is fetched."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

from b4tui.console.model_calls.call_list import ModelCall, Tokens
from b4tui.core.models.providers import is_loopback


@dataclass(frozen=True)
class Price:
    dollars: Decimal | None = None
    """None if it is unknown, which is not the same as free."""
    context_window: int | None = None

    def __str__(self) -> str:
        return "unknown" if self.dollars is None else f"${self.dollars:.4f}"


def price_of(call: ModelCall) -> Price:
    """The list price on the day of the call. The first use loads the table, and so blocks.

    The provider is told by its address: another server's `gpt-5` may cost anything.
    """
    if not call.url or is_loopback(call.url):
        return Price()
    from genai_prices import Usage, calc_price

    tokens = call.tokens or Tokens(0, 0)
    usage = Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
    )
    when = datetime.fromtimestamp(call.started, UTC)
    try:
        found = calc_price(
            usage, call.model, provider_api_url=call.url, genai_request_timestamp=when
        )
    except (LookupError, ValueError):
        return Price()
    return Price(found.total_price if call.tokens else None, found.model.context_window)
