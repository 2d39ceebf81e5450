/** Turning whatever goes wrong in a guest into a message. To the host, it would be a bare trap. */

import { imports } from "./imports.ts";

/** For each line of the bundle, its place in the source. bundle.mjs appends this. */
declare const PROVISO_PLACES: Record<number, string>;

/** The longest wait that a timer takes. A sleep takes no time, so it rings when no other is set. */
const NEVER = 2 ** 31 - 1;

export async function explained<T>(work: () => T): Promise<Awaited<T>> {
  let timer;
  const stuck = new Promise<never>((_, reject) => {
    const why = "it waits for a promise that nothing is left to settle";
    timer = setTimeout(() => reject(new Error(why)), NEVER);
  });
  try {
    return await Promise.race([work(), stuck]);
  } catch (error) {
    // The trace is for the author, and the message is what a user may see.
    if (error instanceof Error) imports.log("error", [message(error), ...frames(error)].join("\n"));
    // A string becomes the `err` of the result.
    throw message(error);
  } finally {
    clearTimeout(timer);
  }
}

/** With its causes, since a library says "Connection error" whatever `fetch` has said. */
function message(error: unknown, depth = 0): string {
  const cause =
    error instanceof Error && depth < 4 && error.cause && message(error.cause, depth + 1);
  return cause ? `${String(error)} (${cause})` : String(error);
}

/** The frames that are in the guest's own source. */
function frames(error: Error): string[] {
  const found = (error.stack ?? "").matchAll(
    /^(?:async\*)?(.*)@.*\b(?:component|reviewer)\.js:([0-9]+):/gm,
  );
  return [...found].flatMap(([, name, line]) => {
    const place = PROVISO_PLACES[Number(line)];
    // The bundler numbers the names that clash.
    return place ? [`  at ${name?.replace(/\$[0-9]+/g, "") || "<anonymous>"} (${place})`] : [];
  });
}
