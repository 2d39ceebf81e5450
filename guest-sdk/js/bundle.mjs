/** How jco bundles a guest: its entry, what cannot be in it, and how a trace leads to its source. */

import { realpathSync } from "node:fs";
import { isBuiltin, SourceMap } from "node:module";
import { dirname, join, relative, resolve, sep } from "node:path";

const entry = process.env.PROVISO_ENTRY;
const sdk = join(dirname(entry), "proviso-guest");
const ours = realpathSync(sdk) + sep;

// The bundler's own frames would bury what it has to say.
Error.stackTraceLimit = 0;

const isOwn = (file) => !file.startsWith(ours) && !file.split(sep).includes("node_modules");
const shown = (file) => relative(dirname(entry), file).replace(/.*node_modules./, "");

/** `file:line` for each line of the bundle that is the guest's own. */
function places(chunk) {
  const map = new SourceMap(JSON.parse(chunk.map.toString()));
  const found = chunk.code.split("\n").flatMap((text, line) => {
    const { generatedLine, originalSource, originalLine } = map.findEntry(line, text.length);
    // The map's paths start where the bundle would be written.
    const file = generatedLine === line && originalSource && resolve(sdk, "dist", originalSource);
    return file && isOwn(file) ? [[line + 1, `${shown(file)}:${originalLine + 1}`]] : [];
  });
  return Object.fromEntries(found);
}

/** Code that fails the build for a part of `Intl` that the guest uses, and no polyfill has set. */
function intlCheck(file, code) {
  if (/typeof\s+Intl\b/.test(code)) return [];
  return [...code.matchAll(/\bnew\s+Intl\.(\w+)/g)].map(([, part]) => {
    const why =
      `${shown(file)} uses Intl.${part}, and an agent's engine has no \`Intl\`: ` +
      "format the value yourself, or import a polyfill";
    return `if (!globalThis.Intl?.${part}) throw new Error(${JSON.stringify(why)});\n`;
  });
}

const [checks, builtins] = [[], new Set()];

/** jco has its own `path`, `buffer` and the like. For the rest, it would add imports to the world. */
function refuseOutside(plugin, chunk) {
  const outside = chunk.imports.filter((id) => !id.startsWith("proviso:agent/"));
  if (outside.length === 0) return;
  const missing = outside.filter((id) => !/^(jco|wasi):/.test(id));
  if (missing.length > 0) plugin.error(`cannot find ${missing.join(", ")} in node_modules`);
  const parts = outside.map((id) => id.replace(/^jco:node\/|@.*/g, "").replaceAll("-", "_"));
  const blamed = [...builtins].filter((use) =>
    parts.some((part) => use.split(" ").at(-1).includes(part)),
  );
  const uses = (blamed.length > 0 ? blamed : [...builtins]).map((use) => `\n  ${use}`).join("");
  plugin.error(
    `an agent has no files, network or processes, and this one needs ${parts.join(", ")}:${uses}`,
  );
}

export default {
  external: /^proviso:agent\//,
  checks: { toleratedTransform: false, sourcemapBroken: false },
  // Packages then leave out what needs Node.js.
  resolve: {
    conditionNames: ["browser", "import", "module", "default"],
    mainFields: ["browser", "module", "main"],
    aliasFields: [["browser"]],
  },
  output: { sourcemap: "hidden", comments: false },
  plugins: [
    {
      name: "proviso",
      resolveId: {
        order: "pre",
        handler(id, importer) {
          if (id.endsWith(".node")) {
            this.error(
              `${shown(importer)} loads ${id}, which is native code and cannot run in Wasm`,
            );
          }
          if (isBuiltin(id) && !/^\0|@bytecodealliance|unenv/.test(importer)) {
            builtins.add(`${shown(importer)} imports ${id}`);
          }
          return id === "proviso:entry" ? entry : null;
        },
      },
      transform(code, id) {
        if (isOwn(id) && !id.startsWith("\0")) checks.push(...intlCheck(id, code));
      },
      generateBundle(_, bundle) {
        for (const [name, file] of Object.entries(bundle)) {
          if (file.type === "chunk") {
            refuseOutside(this, file);
            file.code += `\nvar PROVISO_PLACES = ${JSON.stringify(places(file))};\n${checks.join("")}`;
          } else {
            delete bundle[name];
          }
        }
      },
    },
  ],
};
