// Written by `proviso types` from the manifest. Do not edit.

import type { Decimal, Host, Outcome, Report } from "./proviso-guest/index.ts";

export interface OrderRow {
  "id": string | null;
  "total": Decimal | null;
  "delivered_at": string | null;
  "damage_confirmed": boolean | null;
  "refunded": boolean | null;
}

export interface OrderArgs {
  "order_id": string;
}

export type RefundArgsReason = "damage" | "late" | "other";

export interface RefundArgs {
  "order_id": string;
  "amount": Decimal;
  "reason"?: RefundArgsReason | null;
}

/** One of the customer's orders */
export function queryOrder(host: Host, args: OrderArgs): OrderRow | null {
  return host.query("order", args, ["total"]);
}

/** Refund a delivered order */
export function proposeRefund(host: Host, args: RefundArgs): Outcome {
  return host.propose("refund", args);
}
