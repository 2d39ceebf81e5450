/** What libraries expect to find, and the engine lacks. This runs before any of them is loaded. */

import { fetchFrom } from "./completions.ts";
import { imports } from "./imports.ts";
import { Host } from "./host.ts";

const scope = globalThis as Record<string, unknown>;

scope.fetch = fetchFrom(new Host(imports));

// OpenAI's clients refuse to start with no key. The real one stays with the host.
scope.process = { env: { OPENAI_API_KEY: "none" } };

// Here it throws when it is read, and libraries read it to learn whether they are in a browser.
delete scope.location;

scope.TextDecoderStream ??= class extends TransformStream<BufferSource, string> {
  constructor(label?: string, options?: TextDecoderOptions) {
    const decoder = new TextDecoder(label, options);
    super({
      transform: (bytes, stream) => stream.enqueue(decoder.decode(bytes, { stream: true })),
      flush: (stream) => stream.enqueue(decoder.decode()),
    });
  }
};

scope.TextEncoderStream ??= class extends TransformStream<string, Uint8Array> {
  constructor() {
    super({ transform: (text, stream) => stream.enqueue(new TextEncoder().encode(text)) });
  }
};

if (!(Symbol.asyncIterator in ReadableStream.prototype)) {
  const value = async function* (this: ReadableStream<unknown>) {
    const reader = this.getReader();
    try {
      for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
    } finally {
      reader.releaseLock();
    }
  };
  Object.defineProperty(ReadableStream.prototype, Symbol.asyncIterator, { value, writable: true });
}

// The engine would ignore a currency or a zone, and give a plausible wrong answer.
const LOCALISED: [object, string[]][] = [
  [Number.prototype, ["toLocaleString"]],
  [BigInt.prototype, ["toLocaleString"]],
  [Date.prototype, ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]],
];
for (const [prototype, names] of LOCALISED) {
  for (const name of names) {
    const plain = Reflect.get(prototype, name) as () => string;
    const value = function (this: unknown, locale?: unknown, options?: unknown) {
      if (locale === undefined && options === undefined) return plain.call(this);
      throw new Error(
        `\`${name}\` needs \`Intl\` for a locale or options, and an agent's engine has none: ` +
          "format the value yourself, or import a polyfill",
      );
    };
    Object.defineProperty(prototype, name, { value });
  }
}
