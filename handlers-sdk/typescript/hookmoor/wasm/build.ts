// Bundles src/handler.ts with what it imports, and makes a component of that.
// `hookmoor handler build` runs it in the project's folder, with the file to write.

import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { SourceMap, type SourceMapPayload } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { componentize } from "@bytecodealliance/componentize-js";
import { build } from "esbuild";

import type { Origins } from "./trace.ts";

const ENTRY = `
  import definition from "./src/handler.ts";
  import { exportsOf } from "./hookmoor/wasm/entry.ts";
  export const handler = exportsOf(definition);`;

async function bundle(): Promise<string> {
  const { outputFiles } = await build({
    stdin: { contents: ENTRY, resolveDir: ".", sourcefile: "hookmoor/entry.js" },
    bundle: true,
    format: "esm",
    target: "es2022",
    conditions: ["worker"],
    external: ["hookmoor:*"],
    sourcemap: "external",
    sourcesContent: false,
    outfile: "bundle.js",
    write: false,
  }).catch(() => process.exit(1)); // esbuild has printed why.
  const [map = "", code = ""] = outputFiles.map((file) => file.text);
  const origins = originsOf(code, JSON.parse(map) as SourceMapPayload);
  return `${code}\nvar hookmoorOrigins = ${JSON.stringify(origins)};\n`;
}

/** The runtime reads no source maps. The bundle has a statement a line, so lines are enough. */
function originsOf(code: string, payload: SourceMapPayload): Origins {
  const map = new SourceMap(payload);
  const lines = code.split("\n").map((text, line): Origins["lines"][number] => {
    const entry = map.findEntry(line, text.length - text.trimStart().length);
    if (!("originalSource" in entry) || entry.originalSource.startsWith("hookmoor/")) return 0;
    return [payload.sources.indexOf(entry.originalSource), entry.originalLine + 1];
  });
  return { files: payload.sources, lines };
}

const source = await bundle();
const folder = await mkdtemp(join(tmpdir(), "hookmoor-"));
try {
  await writeFile(join(folder, "bundle.js"), source);
  const options = {
    sourcePath: join(folder, "bundle.js"),
    sourceName: "bundle.js",
    witWorld: await readFile(new URL("handler.wit", import.meta.url), "utf8"),
    disableFeatures: ["fetch-event" as const],
  };
  await writeFile(process.argv[2] ?? "handler.wasm", (await componentize(options)).component);
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
} finally {
  await rm(folder, { recursive: true });
}
