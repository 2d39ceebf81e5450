/** The glue between the agent and the WIT world. `proviso build` makes it the component's entry. */

import { run as agent } from "proviso:entry";
import { propose } from "proviso:agent/gate@0.1.0";
import { write as log } from "proviso:agent/log@0.1.0";
import { chat } from "proviso:agent/model@0.1.0";
import { catalog, outcome, query } from "proviso:agent/records@0.1.0";
import { report } from "proviso:agent/verdicts@0.1.0";
import { Host, HostError } from "./host.ts";
import { read } from "./json.ts";

/** For each line of the bundle, its place in the source. bundle.mjs appends this. */
declare const PROVISO_PLACES: string[];

const host = new Host({
  query: refusable(query),
  catalog,
  outcome: refusable(outcome),
  report: refusable(report),
  chat: refusable(chat),
  log,
  propose,
});

export async function run(request: string): Promise<string> {
  let output: unknown;
  try {
    output = await agent(host, read(request));
  } catch (error) {
    // The trace is for the author, and the message is what a user may see.
    if (error instanceof Error) log("error", [String(error), ...frames(error)].join("\n"));
    // A string becomes the `err` of the result. Anything else would be a bare trap.
    throw String(error);
  }
  if (typeof output !== "string") throw `\`run\` must return a string, not ${typeof output}`;
  return output;
}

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

/** The frames that are in the agent's own source. */
function frames(error: Error): string[] {
  const found = (error.stack ?? "").matchAll(/^(?:async\*)?(.*)@.*\bcomponent\.js:([0-9]+):/gm);
  return [...found].flatMap(([, name, line]) => {
    const place = PROVISO_PLACES[Number(line) - 1];
    // The bundler numbers the names that clash.
    return place ? [`  at ${name?.replace(/\$[0-9]+/g, "") || "<anonymous>"} (${place})`] : [];
  });
}
