/** One agent for each library, as its own manual writes one. The input's first word chooses. */

import { openai } from "@ai-sdk/openai";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import { ChatOpenAI } from "@langchain/openai";
import { Agent, run as runAgent } from "@openai/agents";
import { generateText, Output, stepCountIs, streamText } from "ai";
import OpenAI from "openai";
import { z } from "zod";
import * as example from "./example.ts";
import type { Host, Request } from "./proviso-guest/index.ts";
import * as forAi from "./proviso-guest/libraries/ai.ts";
import * as forLangChain from "./proviso-guest/libraries/langchain.ts";
import * as forAgents from "./proviso-guest/libraries/openai-agents.ts";
import * as forOpenAi from "./proviso-guest/libraries/openai.ts";
import { request } from "./proviso-guest/testing.ts";

const client = new OpenAI();
const model = "any";

const AGENTS: Record<string, (host: Host, prompt: string) => Promise<unknown>> = {
  ai: (host, input) =>
    example.run(host, { ...request(input), config: { prompt: "Handle refunds." } }),

  async "ai-stream"(host, prompt) {
    const tools = forAi.tools(host);
    const result = streamText({
      model: openai.chat(model),
      tools,
      stopWhen: stepCountIs(5),
      prompt,
    });
    let text = "";
    for await (const part of result.textStream) text += part;
    return text;
  },

  async "ai-object"(host, prompt) {
    const output = Output.object({ schema: z.object({ why: z.string(), paid: z.boolean() }) });
    const asked = {
      model: openai.chat(model),
      tools: forAi.tools(host),
      stopWhen: stepCountIs(5),
      temperature: 0.2,
    };
    return (await generateText({ ...asked, output, prompt })).output.why;
  },

  openai(host, content) {
    const tools = forOpenAi.tools(host);
    return client.chat.completions
      .runTools({ model, tools, messages: [{ role: "user", content }] })
      .finalContent();
  },

  "openai-stream"(host, content) {
    const asked = { model, tools: forOpenAi.tools(host), stream: true as const };
    return client.chat.completions
      .runTools({ ...asked, messages: [{ role: "user", content }] })
      .finalContent();
  },

  async agents(host, prompt) {
    const agent = new Agent({
      name: "Support",
      instructions: "Handle refunds.",
      tools: forAgents.tools(host),
    });
    return (await runAgent(agent, prompt)).finalOutput;
  },

  async langgraph(host, prompt) {
    const tools = forLangChain.tools(host);
    const chat = new ChatOpenAI({ model }).bindTools(tools);
    const graph = new StateGraph(MessagesAnnotation)
      .addNode("model", async ({ messages }) => ({ messages: [await chat.invoke(messages)] }))
      .addNode("tools", new ToolNode(tools))
      .addEdge(START, "model")
      .addConditionalEdges("model", toolsCondition)
      .addEdge("tools", "model")
      .compile();
    return (await graph.invoke({ messages: [{ role: "user", content: prompt }] })).messages.at(-1)
      ?.text;
  },

  responses: (_, input) => client.responses.create({ model, input }),
  web: () => fetch("https://example.com/?key=secret"),
  stuck: () => new Promise(() => {}),
  money: async () => (5).toLocaleString("de-DE", { style: "currency", currency: "EUR" }),
  sleep: () => new Promise((wake) => setTimeout(wake, 3_600_000, "awake")),
  image: () =>
    client.chat.completions.create({
      model,
      messages: [
        {
          role: "user",
          content: [{ type: "image_url", image_url: { url: "https://example.com" } }],
        },
      ],
    }),
};

export async function run(host: Host, request: Request): Promise<string> {
  const [name = "", ...words] = request.input.split(" ");
  return String(await AGENTS[name]?.(host, words.join(" ")));
}
