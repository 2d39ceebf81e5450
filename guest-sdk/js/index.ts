/**
 * Write a Proviso agent in TypeScript or JavaScript.
 *
 * An agent is `export function run(host: Host, request: Request): string` in agent.ts. It reads
 * through the host, proposes, and answers in text.
 */

export { Decimal } from "./decimal.ts";
export * from "./host.ts";
export * from "./outcome.ts";
export * from "./tools.ts";
