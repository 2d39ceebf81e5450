/** Stands in for agent.ts: tries the SDK if the input asks, and is otherwise the refund agent. */

import { Decimal, type Host, HostError, Outcome, type Request } from "./proviso-guest/index.ts";
import * as refund from "./refund.ts";

export async function run(host: Host, request: Request): Promise<string> {
  if (request.input === "fail") return fail();
  return request.input === "probe" ? probe(host, request) : refund.run(host, request);
}

function fail(): string {
  throw new Error("the probe was told to fail");
}

function probe(host: Host, request: Request): string {
  console.log("printed");
  host.log("warn", "logged");
  let code;
  try {
    code = host.query("missing");
  } catch (error) {
    code = error instanceof HostError && error.code;
  }
  type Row = { big: bigint; total: Decimal };
  const [row] = host.query<[Row]>("totals", { big: 2n ** 53n + 1n }, ["total"]);
  const held = host.propose("note", { amount: Decimal.from("0.1").plus(Decimal.from("0.2")) });
  const newer = new Outcome({ id: "x", outcome: "escrowed" });
  const report = host.report("audit");
  return JSON.stringify({
    refused: code,
    big: String(row.big),
    arithmetic: row.total.minus(Decimal.from("50.05")).times(Decimal.from(3)),
    held: [held.kind, held.applied, String(host.outcome(held.id))],
    newer: [newer.kind, newer.applied, String(newer)],
    report: [report.passed, report.checks[0]?.reason],
    chat: host.chat({ messages: [{ role: "user", content: "Hello" }] }).content,
    actions: host.catalog().actions.map((action) => action.name),
    history: request.history.map((turn) => turn.input),
    caller: request.caller,
    seconds: Math.floor(Date.now() / 1000),
    random: Math.random(),
  });
}
