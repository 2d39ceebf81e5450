/** A `fetch` that plays OpenAI's Chat Completions to a library, and asks the host's model. */

import { type Chat, type Host, HostError, type Message, type Reply } from "./host.ts";

/** The parts of a request that are passed on. The manifest chooses the rest, `model` included. */
interface Asked {
  model?: string;
  messages: {
    role: Message["role"] | "developer";
    content?: string | { type: string; text?: string }[] | null;
    tool_calls?: { id: string; function: { name: string; arguments: string } }[] | null;
    tool_call_id?: string;
  }[];
  tools?: {
    type: string;
    function?: { name: string; description?: string; parameters?: object };
  }[];
  tool_choice?: "auto" | "none" | "required" | { function?: { name: string } };
  response_format?: { type: string; json_schema?: { schema: object; strict?: boolean } };
  max_tokens?: number;
  max_completion_tokens?: number;
  temperature?: number;
  top_p?: number;
  stop?: string | string[];
  n?: number;
  stream?: boolean;
  stream_options?: { include_usage?: boolean };
}

const ADVICE =
  "Tell the library to use Chat Completions, as in `openai.chat(name)` of the AI SDK. " +
  "`api` under [model] chooses what the endpoint is sent.";

let replies = 0;

/** It answers a POST to `…/chat/completions` at any address, and throws for anything else. */
export function fetchFrom(host: Host): typeof fetch {
  return async (resource, options) => {
    const given = resource instanceof Request ? resource : undefined;
    const [address = ""] = String(given?.url ?? resource).split(/[?#]/);
    const method = (options?.method ?? given?.method ?? "GET").toUpperCase();
    if (method !== "POST" || !address.endsWith("/chat/completions")) {
      const advice = /\/(responses|messages)$/.test(address)
        ? ADVICE
        : "Declare a query or an action.";
      throw new Error(
        `cannot ${method} ${address}: an agent has no network, and only a POST to ` +
          `/chat/completions is handed to the host's model. ${advice}`,
      );
    }
    const body = options?.body ?? (await given?.text());
    const asked: Asked = JSON.parse(
      typeof body === "string" ? body : await new Response(body).text(),
    );
    try {
      return respond(asked, host.chat(chat(asked)));
    } catch (error) {
      if (!(error instanceof HostError)) throw error;
      // The host has retried already, and no library retries a 400.
      const code = error.code === "too_long" ? "context_length_exceeded" : error.code;
      return json({ error: { message: error.message, type: "invalid_request_error", code } }, 400);
    }
  };
}

function chat(asked: Asked): Chat {
  const { tool_choice: choice, response_format: format } = asked;
  if ((asked.n ?? 1) !== 1) refuse("more than one choice");
  const anyObject = format?.type === "json_object" ? { type: "object" } : undefined;
  const schema = format?.json_schema?.schema ?? anyObject;
  return {
    messages: asked.messages.map(message),
    tools: (asked.tools ?? []).map(({ type, function: tool }) => {
      const { name, description, parameters } = tool ?? refuse(`a tool of the type \`${type}\``);
      return { name, description: description ?? "", parameters: parameters ?? {} };
    }),
    tool_choice:
      choice && typeof choice === "object"
        ? { name: (choice.function ?? refuse("such a `tool_choice`")).name }
        : choice,
    schema,
    strict: schema && (format?.json_schema?.strict ?? false),
    max_tokens: asked.max_completion_tokens ?? asked.max_tokens,
    temperature: asked.temperature,
    top_p: asked.top_p,
    stop: [asked.stop ?? []].flat(),
  };
}

function message({ role, content, tool_calls, tool_call_id }: Asked["messages"][number]): Message {
  const texts = (parts: { type: string; text?: string }[]) =>
    parts.map((part) => part.text ?? refuse(`content of the type \`${part.type}\``));
  return {
    role: role === "developer" ? "system" : role,
    content: Array.isArray(content) ? texts(content).join("\n") : (content ?? null),
    tool_calls: (tool_calls ?? []).map((call) => ({ id: call.id, ...call.function })),
    tool_call_id,
  };
}

function refuse(what: string): never {
  throw new HostError("schema", `the host's model takes text and function tools, and not ${what}`);
}

/** A stream has the whole reply in its first chunk, since the host gives no half of one. */
function respond(asked: Asked, { content, tool_calls, finish_reason, usage }: Reply): Response {
  const head = {
    id: `chatcmpl-${++replies}`,
    created: Math.floor(Date.now() / 1000),
    model: asked.model,
  };
  const calls = tool_calls.map(({ id, ...call }, index) => ({
    index,
    id,
    type: "function",
    function: call,
  }));
  const said = { role: "assistant", content, tool_calls: calls.length > 0 ? calls : undefined };
  const tokens = {
    prompt_tokens: usage.input,
    completion_tokens: usage.output,
    total_tokens: usage.input + usage.output,
  };
  if (!asked.stream) {
    const choices = [{ index: 0, message: said, finish_reason }];
    return json({ ...head, object: "chat.completion", choices, usage: tokens }, 200);
  }
  const chunks = [
    { choices: [{ index: 0, delta: said, finish_reason: null }] },
    { choices: [{ index: 0, delta: {}, finish_reason }] },
    ...(asked.stream_options?.include_usage ? [{ choices: [], usage: tokens }] : []),
  ].map((chunk) => JSON.stringify({ ...head, object: "chat.completion.chunk", ...chunk }));
  const events = [...chunks, "[DONE]"].map((data) => `data: ${data}\n\n`).join("");
  return reply(events, 200, "text/event-stream");
}

function json(body: object, status: number): Response {
  return reply(JSON.stringify(body), status, "application/json");
}

function reply(body: string, status: number, type: string): Response {
  return new Response(body, { status, headers: { "content-type": type } });
}
