/** The zstd that the log and MCAP files are written with. */
export type Zstd = typeof import("@foxglove/wasm-zstd");

/** The fastest, since compression holds up the engine's one thread. */
export const ZSTD_LEVEL = 1;

const SAMPLE_BYTES = 8192;

/** A sample must shrink to this share. JPEG and noise do not. */
export const WORTHWHILE_RATIO = 0.92;

let loading: Promise<Zstd> | undefined;

/** It takes some milliseconds and MiB, which a command that reads no payload is spared. */
export function loadZstd(): Promise<Zstd> {
  loading ??= import("@foxglove/wasm-zstd").then(async ({ default: zstd }) => {
    await zstd.isLoaded;
    return zstd;
  });
  return loading;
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
