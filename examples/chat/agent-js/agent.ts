/** An agent in Vercel's AI SDK. Only its entry point and its tools are Proviso's. */

import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs } from "ai";
import type { Host, Request } from "./proviso-guest/index.ts";
import { tools } from "./proviso-guest/libraries/ai.ts";

export async function run(host: Host, request: Request): Promise<string> {
  const { text } = await generateText({
    model: openai.chat("chosen-by-the-manifest"),
    system: String(request.config.prompt),
    prompt: request.input,
    tools: tools(host),
    stopWhen: stepCountIs(10),
  });
  return text;
}
