"""A LangGraph graph that stops to ask a question. Send it a product, such as "vase"."""

import csv
from pathlib import Path
from typing import Any

from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import interrupt

CATALOGUE = Path(__file__).parents[3] / "workspace/products.csv"


class Offer(MessagesState):
    product: dict[str, str]
    percent: int


def find_product(state: Offer) -> dict[str, Any]:
    with CATALOGUE.open(encoding="utf-8-sig", newline="") as file:
        products = list(csv.DictReader(file))
    words = set(state["messages"][-1].text.lower().replace(".", " ").split())
    for product in products:
        if words & set(product["name"].lower().split()):
            return {"product": product}
    names = ", ".join(product["name"] for product in products)
    return {"product": {}, "messages": [("ai", f"Name a product to discount: {names}.")]}


def ask_owner(state: Offer) -> dict[str, int]:
    # The thread waits here, even across a restart, until someone answers.
    question = f"How many percent off the {state['product']['name']}?"
    return {"percent": interrupt(question, response_schema=int)}


def write_offer(state: Offer) -> dict[str, Any]:
    product, percent = state["product"], state["percent"]
    if not 0 < percent < 100:
        return {"messages": [("ai", "No offer, then. A discount is from 1 to 99 percent.")]}
    price = float(product["price"]) * (100 - percent) / 100
    text = f"**{product['name']}**: {percent}% off, now €{price:.2f}. Type `/inspect` for the path."
    return {"messages": [("ai", text)]}


builder = StateGraph(Offer, input_schema=MessagesState)
builder.add_node(find_product).add_node(ask_owner).add_node(write_offer)
builder.add_edge(START, "find_product").add_edge("ask_owner", "write_offer")
builder.add_conditional_edges(
    "find_product",
    lambda state: "found" if state["product"] else "unknown",
    {"found": "ask_owner", "unknown": END},
)
graph = builder.compile()
