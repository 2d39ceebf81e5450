/** For OpenAI's own client. */

import type { RunnableToolFunctionWithParse } from "openai/lib/RunnableFunction";
import { type Host, tools as catalog } from "../index.ts";
import { read } from "../json.ts";

/** For `client.chat.completions.runTools`. */
export function tools(host: Host): RunnableToolFunctionWithParse<object>[] {
  return catalog(host).map(({ call, ...described }) => ({
    type: "function",
    function: { ...described, parse: read<object>, function: call },
  }));
}
