import csv

from ..shop import WORKSPACE


def low_stock(at_most: int = 5) -> list[dict[str, str]]:
    """List the products that have `at_most` items left, scarcest first."""
    with (WORKSPACE / "products.csv").open(encoding="utf-8-sig", newline="") as file:
        low = [product for product in csv.DictReader(file) if int(product["stock"]) <= at_most]
    return sorted(low, key=lambda product: int(product["stock"]))
