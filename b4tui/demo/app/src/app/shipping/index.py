import math
from typing import Any

BASE_EUROS = 4.0
EUROS_PER_KILO = 1.5


def workflow(parcel: dict[str, Any]) -> dict[str, float]:
    """Quote shipping for a parcel, with no model. Try {"grams": 1800}."""
    grams = parcel.get("grams")
    if not isinstance(grams, int | float) or grams <= 0:
        raise ValueError('Give the weight as a number above 0, such as {"grams": 1800}.')
    kilos = math.ceil(grams / 1000)
    return {"kilos": kilos, "euros": BASE_EUROS + EUROS_PER_KILO * kilos}
