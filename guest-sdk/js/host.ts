/** What an agent is given: a request, and a host to read from and propose to. */

import { Decimal } from "./decimal.ts";
import { read, write } from "./json.ts";
import { Outcome, type Report, type Told } from "./outcome.ts";

export interface Request {
  /** The user's text. */
  input: string;
  /** The fields of the manifest's `[caller]`. */
  caller: Record<string, unknown>;
  /** The manifest's `[agent.config]`. */
  config: Record<string, unknown>;
  /** The time of the run, in RFC 3339. */
  now: string;
  /** The session's earlier turns, oldest first. */
  history: Turn[];
}

/** An earlier run of the same session. */
export interface Turn {
  input: string;
  /** Null if it ended in an error. It may have paid all the same. */
  output: string | null;
  /** What it proposed, as that stands now. */
  proposals: (Told & { action: string; args: unknown })[];
}

/** What a reviewer is asked about: a proposal that has passed its checks and budgets. */
export interface Proposal {
  id: string;
  action: string;
  about: string | null;
  /** The agent wrote these. Decimals are strings. */
  args: Record<string, unknown>;
}

/** A reviewer's answer. The agent is told the reason. */
export type Review = { answer: "pass" } | { answer: "hold" | "reject"; reason: string };

export type Level = "debug" | "info" | "warn" | "error";

export type Catalog = Record<
  "queries" | "reports" | "actions",
  { name: string; about: string; args: object }[]
>;

/** Its `arguments` are the model's text, which may not be JSON. */
export interface ToolCall {
  id: string;
  name: string;
  arguments: string;
}

export interface Message {
  role: "system" | "user" | "assistant" | "tool";
  content: string | null;
  tool_calls?: ToolCall[];
  tool_call_id?: string;
}

export interface Chat {
  messages: Message[];
  tools?: { name: string; description?: string; parameters: object }[];
  tool_choice?: "auto" | "none" | "required" | { name: string };
  /** A JSON Schema for the reply's content. */
  schema?: object;
  /** False if `schema` has optional properties. */
  strict?: boolean;
  max_tokens?: number;
  temperature?: number;
  top_p?: number;
  stop?: string[];
}

export interface Reply {
  content: string | null;
  tool_calls: ToolCall[];
  finish_reason: string | null;
  usage: { input: number; output: number };
}

/** A refused read. `code` is `unknown`, `schema`, `denied`, `failed`, or a later host's. */
export class HostError extends Error {
  override readonly name = "HostError";
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }
}

/** The WIT's functions, which take and give JSON text. A test can stand in for them. */
export interface Imports {
  query(name: string, args: string): string;
  catalog(): string;
  outcome(id: string): string;
  report(name: string, args: string): string;
  chat(request: string): string;
  log(level: Level, text: string): void;
  propose(action: string, args: string): string;
}

/** All that an agent can reach. A read that is refused throws a `HostError`. */
export class Host {
  private readonly imports: Imports;

  constructor(imports: Imports) {
    this.imports = imports;
  }

  /** A row or null, or a list of rows. The columns in `decimals` become `Decimal`. */
  query<T = unknown>(name: string, args: object = {}, decimals: string[] = []): T {
    const found = read<T>(this.imports.query(name, write(args)));
    for (const row of [found ?? []].flat() as Record<string, unknown>[]) {
      for (const column of decimals) {
        if (row[column] !== null) row[column] = Decimal.from(String(row[column]));
      }
    }
    return found;
  }

  /** The queries, reports and actions that are granted, with JSON Schemas of their args. */
  catalog(): Catalog {
    return read(this.imports.catalog());
  }

  /** What has become of an earlier proposal for this caller. */
  outcome(id: string): Outcome {
    return new Outcome(read(this.imports.outcome(id)));
  }

  /** Has the host compute one of the manifest's reports. */
  report(name: string, args: object = {}): Report {
    return read(this.imports.report(name, write(args)));
  }

  /** Asks the manifest's model. */
  chat(request: Chat): Reply {
    return read(this.imports.chat(write(request)));
  }

  /** Writes to the run's log, as `console.log` does. */
  log(level: Level, text: string): void {
    this.imports.log(level, text);
  }

  /** Asks the gate to perform an action. A refusal is an outcome, and not an exception. */
  propose(action: string, args: object = {}): Outcome {
    return new Outcome(read(this.imports.propose(action, write(args))));
  }
}
