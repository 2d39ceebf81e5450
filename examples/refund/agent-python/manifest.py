# Written by `proviso types` from the manifest. Do not edit.
# ruff: noqa
# fmt: off

from decimal import Decimal
from typing import Any, Literal, NotRequired, TypedDict, cast

from proviso_guest import Host, Outcome, Report

OrderRow = TypedDict("OrderRow", {
    "id": str | None,
    "total": Decimal | None,
    "delivered_at": str | None,
    "damage_confirmed": bool | None,
    "refunded": bool | None,
})

OrderArgs = TypedDict("OrderArgs", {
    "order_id": str,
})

RefundArgsReason = Literal["damage", "late", "other"]

RefundArgs = TypedDict("RefundArgs", {
    "order_id": str,
    "amount": Decimal,
    "reason": NotRequired[RefundArgsReason | None],
})


def query_order(host: Host, args: OrderArgs) -> OrderRow | None:
    "One of the customer's orders"
    return cast(OrderRow | None, host.query("order", args, ["total"]))


def propose_refund(host: Host, args: RefundArgs) -> Outcome:
    "Refund a delivered order"
    return host.propose("refund", args)
