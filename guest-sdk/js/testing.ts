/**
 * A stand-in for the host, so that a unit test can run an agent with no Wasm and no database. It
 * tests the agent's own logic. To test the policy, use `proviso test`.
 */

import { fetchFrom } from "./completions.ts";
import { type Chat, Host, HostError, type Level, type Reply, type Request } from "./host.ts";
import { read, write } from "./json.ts";
import type { Report, Told } from "./outcome.ts";

type Args = Record<string, unknown>;
type Decision = Omit<Told, "id">;

/** What a fake host answers, by name. It refuses anything else as the real one would. */
export interface Answers {
  queries?: Record<string, (args: Args) => unknown>;
  reports?: Record<string, (args: Args) => Report>;
  /** Each gives `applied`, `rejected` or `held`. */
  actions?: Record<string, (args: Args) => Decision>;
  chat?: (request: Chat) => Partial<Reply>;
}

export const applied = (result?: unknown): Decision => ({ outcome: "applied", result });
export const rejected = (reason: string): Decision => ({
  outcome: "rejected",
  stage: "check",
  reason,
});
export const held = (): Decision => ({ outcome: "held" });

/** A request for a test. */
export function request(input: string, more: Partial<Request> = {}): Request {
  return { input, caller: {}, config: {}, now: new Date().toISOString(), history: [], ...more };
}

export class FakeHost extends Host {
  /** The action and the args of each proposal so far. */
  readonly proposals: [string, Args][];
  readonly logs: [Level, string][];
  /** For an agent that uses a library: make this `globalThis.fetch`. */
  readonly fetch = fetchFrom(this);

  constructor({ queries = {}, reports = {}, actions = {}, chat }: Answers = {}) {
    const [proposals, logs] = [[] as [string, Args][], [] as [Level, string][]];
    const outcomes = new Map<string, string>();
    const entries = (named: object) =>
      Object.keys(named).map((name) => ({ name, about: "", args: { type: "object" } }));
    super({
      query: (name, args) =>
        write((find(queries, name) ?? unknown("query", name))(read(args)) ?? null),
      report: (name, args) => write((find(reports, name) ?? unknown("report", name))(read(args))),
      catalog: () =>
        write({ queries: entries(queries), reports: entries(reports), actions: entries(actions) }),
      outcome: (id) => outcomes.get(id) ?? unknown("proposal", id),
      log: (level, text) => void logs.push([level, text]),
      chat(asked) {
        if (!chat) throw new HostError("denied", "the manifest grants no model");
        const reply = {
          content: null,
          tool_calls: [],
          usage: { input: 0, output: 0 },
          ...chat(read(asked)),
        };
        return write({
          finish_reason: reply.tool_calls.length > 0 ? "tool_calls" : "stop",
          ...reply,
        });
      },
      propose(action, args) {
        const id = `test.${proposals.push([action, read(args)])}`;
        const refusal = {
          outcome: "rejected",
          stage: "allowlist",
          reason: `\`${action}\` is not an allowed action`,
        };
        const told = write({ ...(find(actions, action)?.(read(args)) ?? refusal), id });
        outcomes.set(id, told);
        return told;
      },
    });
    this.proposals = proposals;
    this.logs = logs;
  }
}

function find<T>(named: Record<string, T>, name: string): T | undefined {
  return Object.hasOwn(named, name) ? named[name] : undefined;
}

function unknown(kind: string, name: string): never {
  throw new HostError("unknown", `there is no ${kind} \`${name}\``);
}
