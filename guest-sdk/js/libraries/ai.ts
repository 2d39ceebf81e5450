/** For Vercel's AI SDK. */

import { jsonSchema, type ToolSet, tool } from "ai";
import { type Host, tools as catalog } from "../index.ts";

/** For `generateText`, `streamText` or `ToolLoopAgent`. */
export function tools(host: Host): ToolSet {
  const entries = catalog(host).map(({ name, description, parameters, call }) => [
    name,
    tool({ description, inputSchema: jsonSchema<object>(parameters), execute: call }),
  ]);
  return Object.fromEntries(entries);
}
