// A server on the official TypeScript SDK, over HTTP with sessions. It wants a token.
import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

const sessions = new Map();

async function open() {
  const server = new McpServer({ name: "bank", version: "1" });
  server.registerTool("pay-out", { inputSchema: { amount: z.number(), how: z.string() } }, ({ amount }) => {
    appendFileSync("calls", `pay ${amount}\n`);
    return { content: [{ type: "text", text: '{"id": "p1"}' }] };
  });
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
  });
  await server.connect(transport);
  return transport;
}

createServer(async (request, response) => {
  if (request.headers.authorization !== "Bearer hush-1") {
    return response.writeHead(401, { "WWW-Authenticate": "Bearer" }).end();
  }
  const transport = sessions.get(request.headers["mcp-session-id"]) ?? (await open());
  await transport.handleRequest(request, response);
}).listen(Number(process.argv[2]), "127.0.0.1");
