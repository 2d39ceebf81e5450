/** The glue between a reviewer and its WIT world. `proviso build --reviewer` makes it the entry. */

import "./globals.ts";
import { review as reviewer } from "proviso:entry";
import { explained } from "./failures.ts";
import { Host } from "./host.ts";
import { imports } from "./imports.ts";
import { read, write } from "./json.ts";

export async function review(text: string): Promise<string> {
  const { proposal, ...request } = read<{ proposal: unknown }>(text);
  return explained(async () =>
    write((await reviewer(new Host(imports), request, proposal)) ?? null),
  );
}
