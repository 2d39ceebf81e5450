/** The modules that `proviso build` supplies. */

declare module "proviso:entry" {
  export function run(host: unknown, request: unknown): unknown;
  export function review(host: unknown, request: unknown, proposal: unknown): unknown;
}

declare module "proviso:agent/records@0.1.0" {
  export function query(name: string, args: string): string;
  export function catalog(): string;
  export function outcome(id: string): string;
}

declare module "proviso:agent/verdicts@0.1.0" {
  export function report(name: string, args: string): string;
}

declare module "proviso:agent/model@0.1.0" {
  export function chat(request: string): string;
}

declare module "proviso:agent/log@0.1.0" {
  export function write(level: "debug" | "info" | "warn" | "error", text: string): void;
}

declare module "proviso:agent/gate@0.1.0" {
  export function propose(action: string, args: string): string;
}
