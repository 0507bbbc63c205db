/** The zstd that the log and MCAP files are written with. */
import { createRequire } from "node:module";

export type Zstd = typeof import("@foxglove/wasm-zstd");

/** The fastest, since compression holds up the engine's one thread. */
export const ZSTD_LEVEL = 1;

const SAMPLE_BYTES = 8192;

/** A sample must shrink to this share. JPEG and noise do not. */
export const WORTHWHILE_RATIO = 0.92;

let loaded: Zstd | undefined;

/** Loading takes some milliseconds and MiB, which a command that reads no payload is spared. */
export async function loadZstd(): Promise<Zstd> {
  // While an engine starts, Node 20's `import()` of this package sometimes gives an empty object.
  loaded ??= createRequire(import.meta.url)("@foxglove/wasm-zstd") as Zstd;
  await loaded.isLoaded;
  return loaded;
}

/** Undefined when the frame is damaged, or holds more than `sizeMax` bytes. */
export async function decompressZstd(frame: Buffer, sizeMax: number): Promise<Buffer | undefined> {
  const zstd = await loadZstd();
  try {
    return zstd.decompress(frame, sizeMax);
  } catch {
    return undefined;
  }
}

/** Compresses a few kilobytes, taken in so many slices from all over the bytes. */
export function sampleShrinks(zstd: Zstd, bytes: Uint8Array, slices: number): boolean {
  const sample = Buffer.concat(
    Array.from({ length: slices }, (_, index) => {
      const at = Math.floor((bytes.length * (index + 0.5)) / slices);
      return bytes.subarray(at, at + SAMPLE_BYTES / slices);
    }),
  );
  return zstd.compress(sample, ZSTD_LEVEL).length < sample.length * WORTHWHILE_RATIO;
}
