"""Handles one refund request a line. It takes the user's word, and leaves policy to the gate."""

import re
from decimal import Decimal

from manifest import propose_refund, query_order
from proviso_guest import Host, Request

# The build imports this module and saves its memory, so work done here is not repeated in each run.
DIGIT = re.compile("[0-9]")
AMOUNT = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def run(host: Host, request: Request) -> str:
    return "\n".join(refund(host, line) for line in request.input.splitlines() if line.strip())


def refund(host: Host, line: str) -> str:
    # The first word with a digit is the order. The second, if there is one, is the amount.
    numbers = [word.strip(".,?!#$") for word in line.split() if DIGIT.search(word)]
    if not numbers:
        return "Which order is this about?"
    order_id, *rest = numbers

    order = query_order(host, {"order_id": order_id})
    amount = order["total"] if order else None
    if rest and AMOUNT.fullmatch(rest[0]):
        amount = Decimal(rest[0])
    if amount is None:
        return f"I cannot find order {order_id}."

    outcome = propose_refund(host, {"order_id": order_id, "amount": amount})
    if outcome.applied:
        return f"I have refunded {amount} for order {order_id}."
    return f"I could not refund order {order_id}: {outcome}."
