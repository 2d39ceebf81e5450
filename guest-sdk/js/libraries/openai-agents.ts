/** For OpenAI's Agents SDK. Importing this has it use Chat Completions, and send no traces. */

import { setOpenAIAPI, setTracingDisabled, type Tool, tool } from "@openai/agents";
import { type Host, tools as catalog } from "../index.ts";

setOpenAIAPI("chat_completions");
setTracingDisabled(true);

/** For `new Agent`. */
export function tools(host: Host): Tool[] {
  return catalog(host).map(({ name, description, parameters, call }) =>
    tool({
      name,
      description,
      // A strict tool could have no optional arg. The gate is strict in its place.
      strict: false,
      parameters: {
        type: "object",
        properties: {},
        required: [],
        ...parameters,
        additionalProperties: true,
      },
      execute: (args) => call(args as object),
    }),
  );
}
