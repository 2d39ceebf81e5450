/** JSON in which a whole number beyond 2^53 is a bigint, so that it keeps its digits. */

declare const JSON: {
  parse(text: string, revive: (key: string, value: unknown, at?: Source) => unknown): unknown;
  stringify(value: unknown, replace: (key: string, value: unknown) => unknown): string;
  rawJSON(text: string): unknown;
};

interface Source {
  source: string;
}

export function read<T>(text: string): T {
  return JSON.parse(text, (_, value, at) => {
    const rounded = typeof value === "number" && !Number.isSafeInteger(value);
    return rounded && at && /^-?[0-9]+$/.test(at.source) ? BigInt(at.source) : value;
  }) as T;
}

export function write(args: unknown): string {
  return JSON.stringify(args, (key, value) => {
    // It would be written as null, which is how an optional arg is left out.
    if (typeof value === "number" && !Number.isFinite(value)) {
      throw new RangeError(`\`${key}\` is ${value}, which cannot be sent to the host`);
    }
    return typeof value === "bigint" ? JSON.rawJSON(String(value)) : value;
  });
}
