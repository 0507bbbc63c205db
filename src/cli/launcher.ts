#!/usr/bin/env node
/**
 * The `dc-engine` command, built as `dist/cli/main.js`. It runs the bundle of `main.ts` with the
 * bytecode that the build has cached, because compiling the bundle is half of a short command.
 * Without a cache for this Node, V8 compiles the bundle as usual.
 */
import { createRequire } from "node:module";

// An `import` of node:fs would load all that it exports lazily, such as the streams.
const require: NodeJS.Require = createRequire(import.meta.url);
const { readFileSync }: typeof import("node:fs") = require("node:fs");
const { Script }: typeof import("node:vm") = require("node:vm");

const filename: string = require.resolve("./program.js");

/** V8 refuses the cache of another version, but does not check the processor's architecture. */
export const cachePath: string = `${filename}.${process.version}-${process.arch}.cache`;

function readCache(): Buffer | undefined {
  try {
    return readFileSync(cachePath);
  } catch {
    return undefined;
  }
}

export const script: InstanceType<typeof Script> = new Script(readFileSync(filename, "utf8"), {
  filename,
  cachedData: readCache(),
});

await script.runInThisContext()(require, import.meta, (specifier: string) => import(specifier));
