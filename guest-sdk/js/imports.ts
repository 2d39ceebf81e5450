/** The imports that agents and reviewers share. A reviewer's component must not name `gate`. */

import { write as log } from "proviso:agent/log@0.1.0";
import { chat } from "proviso:agent/model@0.1.0";
import { catalog, outcome, query } from "proviso:agent/records@0.1.0";
import { report } from "proviso:agent/verdicts@0.1.0";
import { HostError, type Imports } from "./host.ts";
import { read, write } from "./json.ts";

export const imports: Imports = {
  query: refusable(query),
  catalog,
  outcome: refusable(outcome),
  report: refusable(report),
  chat: refusable(chat),
  log,
  propose: () =>
    write({ id: "", outcome: "rejected", stage: "allowlist", reason: "a reviewer cannot propose" }),
};

function refusable<Args extends string[]>(call: (...args: Args) => string) {
  return (...args: Args): string => {
    try {
      return call(...args);
    } catch (error) {
      const { payload } = error as { payload?: string };
      if (payload === undefined) throw error;
      const { code, message } = read<{ code: string; message: string }>(payload);
      throw new HostError(code, message);
    }
  };
}
