/** The glue between an agent and its WIT world. `proviso build` makes it the component's entry. */

import "./globals.ts";
import { run as agent } from "proviso:entry";
import { propose } from "proviso:agent/gate@0.1.0";
import { explained } from "./failures.ts";
import { Host } from "./host.ts";
import { imports } from "./imports.ts";
import { read } from "./json.ts";

export async function run(request: string): Promise<string> {
  const output = await explained(() => agent(new Host({ ...imports, propose }), read(request)));
  if (typeof output !== "string") throw `\`run\` must return a string, not ${typeof output}`;
  return output;
}
