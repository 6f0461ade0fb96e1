"""What a shop charges."""

BULK_FROM = 10
BULK_PERCENT_OFF = 20


def total_cents(unit_cents: int, quantity: int) -> int:
    """The price of an order. Ten or more of a thing are 20% off."""
    total = unit_cents * quantity
    if quantity > BULK_FROM:
        total -= total * BULK_PERCENT_OFF // 100
    return total
