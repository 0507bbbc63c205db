#!/usr/bin/env node
/**
 * The `dc-engine` command, built as `dist/cli/main.js`. It runs the bundle of `main.ts` with the
 * bytecode that the build has cached, because compiling the bundle is a third of a short command.
 * Without a cache for this Node, V8 compiles the bundle as usual.
 */
import { createRequire } from "node:module";

// An `import` of node:fs would load all that it exports lazily, such as the streams.
const require: NodeJS.Require = createRequire(import.meta.url);
const { readFileSync, writeFileSync }: typeof import("node:fs") = require("node:fs");
const { Script }: typeof import("node:vm") = require("node:vm");
const { crc32 }: typeof import("node:zlib") = require("node:zlib");

const filename: string = require.resolve("./program.js");

/** V8 refuses the cache of another version, but does not check the processor's architecture. */
const cachePath: string = `${filename}.${process.version}-${process.arch}.cache`;

/**
 * A cache begins with a checksum of the source and the bytecode. V8 compares only their lengths, so it
 * would run the old code of an edited bundle, and crash on damaged bytecode.
 */
const CHECKSUM_BYTES = 4;
const checksumOf = (source: Buffer, bytecode: Buffer): number => crc32(bytecode, crc32(source));

function cachedBytecodeOf(source: Buffer): Buffer | undefined {
  try {
    const cache = readFileSync(cachePath);
    const bytecode = cache.subarray(CHECKSUM_BYTES);
    return cache.readUInt32LE() === checksumOf(source, bytecode) ? bytecode : undefined;
  } catch {
    return undefined;
  }
}

function compile(): InstanceType<typeof Script> {
  const source = readFileSync(filename);
  return new Script(source.toString(), { filename, cachedData: cachedBytecodeOf(source) });
}

export const script: InstanceType<typeof Script> = compile();

/** Only the build calls this, so a command never writes beside its program. */
export function saveCache(): void {
  const bytecode = script.createCachedData();
  const checksum = Buffer.alloc(CHECKSUM_BYTES);
  checksum.writeUInt32LE(checksumOf(readFileSync(filename), bytecode));
  writeFileSync(cachePath, Buffer.concat([checksum, bytecode]));
}

await script.runInThisContext()(require, import.meta, (specifier: string) => import(specifier));
