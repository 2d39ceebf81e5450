/** How jco bundles an agent: where its entry is, and how a trace leads back to the source. */

import { realpathSync } from "node:fs";
import { SourceMap } from "node:module";
import { dirname, join, relative, resolve } from "node:path";

const entry = process.env.PROVISO_ENTRY;
const sdk = join(dirname(entry), "proviso-guest");

/** For each line of the bundle, `file:line`, or nothing if it is not the agent's. */
function places(chunk) {
  // The map's paths start where the bundle would be written.
  const [folder, ours] = [join(sdk, "dist"), realpathSync(sdk)];
  const map = new SourceMap(JSON.parse(chunk.map.toString()));
  return chunk.code.split("\n").map((text, line) => {
    const { generatedLine, originalSource, originalLine } = map.findEntry(line, text.length);
    const file = generatedLine === line && originalSource && resolve(folder, originalSource);
    if (!file || dirname(file) === ours) return "";
    return `${relative(dirname(entry), file)}:${originalLine + 1}`;
  });
}

export default {
  external: /^proviso:agent\//,
  checks: { toleratedTransform: false },
  output: { sourcemap: "hidden" },
  plugins: [
    {
      name: "proviso",
      resolveId: { order: "pre", handler: (id) => (id === "proviso:entry" ? entry : null) },
      generateBundle(_, bundle) {
        for (const [name, file] of Object.entries(bundle)) {
          if (file.type === "chunk") {
            file.code += `\nvar PROVISO_PLACES = ${JSON.stringify(places(file))};\n`;
          } else {
            delete bundle[name];
          }
        }
      },
    },
  ],
};
