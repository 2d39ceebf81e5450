/** Handles one refund request a line. It takes the user's word, and leaves policy to the gate. */

import { proposeRefund, queryOrder } from "./manifest.ts";
import { Decimal, type Host, type Request } from "./proviso-guest/index.ts";

export function run(host: Host, request: Request): string {
  const lines = request.input.split("\n").filter((line) => line.trim() !== "");
  return lines.map((line) => refund(host, line)).join("\n");
}

function refund(host: Host, line: string): string {
  // The first word with a digit is the order. The second, if there is one, is the amount.
  const words = line.split(/\s+/).map((word) => word.replace(/^[.,?!#$]+|[.,?!#$]+$/g, ""));
  const [id, claimed = ""] = words.filter((word) => /[0-9]/.test(word));
  if (id === undefined) return "Which order is this about?";

  const order = queryOrder(host, { order_id: id });
  const amount = Decimal.parse(claimed) ?? order?.total;
  if (!amount) return `I cannot find order ${id}.`;

  const outcome = proposeRefund(host, { order_id: id, amount });
  if (outcome.applied) return `I have refunded ${amount} for order ${id}.`;
  return `I could not refund order ${id}: ${outcome}.`;
}
