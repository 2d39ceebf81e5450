/** The catalog as tools for a model. libraries/ has them in the forms that libraries take. */

import { type Host, HostError } from "./host.ts";
import { write } from "./json.ts";
import type { Outcome } from "./outcome.ts";

export interface Tool {
  name: string;
  description: string;
  /** A JSON Schema. */
  parameters: Record<string, unknown>;
  /** Reads or proposes, and gives JSON for the model. A refusal is in that too. */
  call(args: object): string;
}

/** A query or a report that shares a name with an earlier tool is `queries-NAME` or `reports-NAME`. */
export function tools(host: Host): Tool[] {
  const uses = {
    actions: (name: string, args: object) => told(host.propose(name, args)),
    queries: (name: string, args: object) => host.query(name, args),
    reports: (name: string, args: object) => host.report(name, args),
  };
  const [catalog, all] = [host.catalog(), [] as Tool[]];
  for (const kind of ["actions", "queries", "reports"] as const) {
    for (const { name, about, args } of catalog[kind]) {
      all.push({
        name: all.some((tool) => tool.name === name) ? `${kind}-${name.slice(0, 56)}` : name,
        description: about,
        parameters: { ...args },
        call: (given) => orRefusal(() => uses[kind](name, given)),
      });
    }
  }
  return all;
}

function told(outcome: Outcome): object {
  if (outcome.applied) return { outcome: "applied", result: outcome.result };
  const hasFailed = outcome.kind === "rejected" || outcome.kind === "failed";
  return hasFailed
    ? { outcome: outcome.kind, reason: outcome.reason }
    : { outcome: String(outcome) };
}

function orRefusal(use: () => unknown): string {
  try {
    return write(use());
  } catch (error) {
    if (!(error instanceof HostError)) throw error;
    return write({ error: error.message });
  }
}
