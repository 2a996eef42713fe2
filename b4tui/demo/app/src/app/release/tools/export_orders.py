import csv
import random
from collections import Counter
from typing import Any

from ..shop import WORKSPACE


def export_orders() -> dict[str, Any]:
    """Export last month's orders, totals first. In this sample, they are made up."""
    with (WORKSPACE / "products.csv").open(encoding="utf-8-sig", newline="") as file:
        sold = random.Random(1).choices(list(csv.DictReader(file)), k=1200)
    orders = [
        {"order": 5000 + number, "product": product["name"], "euros": float(product["price"])}
        for number, product in enumerate(sold)
    ]
    return {
        "count": len(orders),
        "revenue": round(sum(float(product["price"]) for product in sold)),
        "bestseller": Counter(product["name"] for product in sold).most_common(1)[0][0],
        "orders": orders,
    }
