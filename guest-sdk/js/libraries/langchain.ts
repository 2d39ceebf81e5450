/** For LangChain and LangGraph. */

import { type StructuredToolInterface, tool } from "@langchain/core/tools";
import { type Host, tools as catalog } from "../index.ts";

/** For `bindTools`, `ToolNode` or `createReactAgent`. */
export function tools(host: Host): StructuredToolInterface[] {
  return catalog(host).map(({ name, description, parameters, call }) =>
    tool((args) => call(args as object), { name, description, schema: parameters }),
  );
}
