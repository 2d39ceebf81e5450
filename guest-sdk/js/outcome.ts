/** What the gate and the reports answer. */

/** What one check found. Only a report gives its `rule` and its `figures`. */
export interface Check {
  id: string;
  status: string;
  reason?: string;
  rule?: string;
  figures?: Record<string, unknown>;
}

/** The verdicts of a report. It has `passed` if nothing in it blocks. */
export interface Report {
  passed: boolean;
  checks: Check[];
}

const KINDS = ["applied", "rejected", "held", "duplicate", "staged", "pending", "failed"] as const;

const WORDS: Partial<Record<Outcome["kind"], string>> = {
  applied: "done",
  held: "waiting for approval",
  duplicate: "asked for before, and not yet done",
  staged: "staged, and not yet done",
  pending: "sent, and not yet confirmed",
};

/** An outcome as the host writes it. */
export interface Told {
  id: string;
  outcome: string;
  awaits?: string;
  stage?: string;
  reason?: string;
  result?: unknown;
  first?: { outcome: string };
  checks?: Check[];
}

/** What happened to a proposal. */
export class Outcome {
  readonly id: string;
  /** An outcome that is newer than this SDK is `unknown`. */
  readonly kind: (typeof KINDS)[number] | "unknown";
  /** Whether this proposal was carried out. */
  readonly applied: boolean;
  /** While it is held: `caller` or `approver`. */
  readonly awaits: string | undefined;
  readonly stage: string | undefined;
  readonly reason: string | undefined;
  /** The action's result. For a `duplicate`, that of the first proposal. */
  readonly result: unknown;
  /** For a `duplicate`, the outcome of the first proposal. */
  readonly first: string | undefined;
  readonly checks: Check[];

  constructor(told: Told) {
    this.id = told.id;
    this.kind = KINDS.find((kind) => kind === told.outcome) ?? "unknown";
    this.applied = this.kind === "applied";
    this.awaits = told.awaits;
    this.stage = told.stage;
    this.reason = told.reason ?? (this.kind === "unknown" ? told.outcome : undefined);
    this.result = told.result;
    this.first = told.first?.outcome;
    this.checks = told.checks ?? [];
  }

  /** A few words that can end a sentence to the user. */
  toString(): string {
    if (this.kind === "duplicate" && this.first === "applied") return "done before";
    if (this.kind === "duplicate" && this.first === "failed") return "tried before, and failed";
    if (this.awaits === "caller") return "waiting for the user to confirm it";
    return WORDS[this.kind] ?? this.reason ?? this.kind;
  }
}
