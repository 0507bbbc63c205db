import { createRequire } from "node:module";
import { decompressZstd } from "../../zstd.js";
import { DamageError } from "../recording.js";
import { closeZstdFrame, decodeLz4Start } from "./cut-frames.js";

interface Lz4Module {
  readonly HEAPU8: Uint8Array;
  _malloc(bytes: number): number;
  _free(pointer: number): void;
  _createDecompressionContext(): number;
  _decompressFrame(
    context: number,
    to: number,
    capacity: number,
    from: number,
    bytes: number,
  ): number;
}

let lz4: { module: Lz4Module; context: number } | undefined;

/**
 * The package's entry point keeps one context for ever, and after one damaged frame that context
 * misreads intact frames. So this module holds its own instance, and drops it after a failure.
 */
async function decompressLz4(data: Buffer, size: number): Promise<Buffer | undefined> {
  if (!lz4) {
    const instantiate = createRequire(import.meta.url)("@foxglove/wasm-lz4/dist/wasm-lz4.js");
    const module: Lz4Module = await instantiate({ print: (): void => {} });
    lz4 = { module, context: module._createDecompressionContext() };
  }
  const { module, context } = lz4;
  const from = module._malloc(data.length + size);
  if (from === 0) throw new Error(`there is no memory for a chunk of ${size} bytes`);
  const to = from + data.length;
  module.HEAPU8.set(data, from);
  if (module._decompressFrame(context, to, size, from, data.length) !== size) {
    lz4 = undefined;
    return undefined;
  }
  const bytes = Buffer.from(module.HEAPU8.subarray(to, to + size));
  module._free(from);
  return bytes;
}

/** Never produces more than `size` bytes, whatever the data says. */
export async function decompress(compression: string, data: Buffer, size: number): Promise<Buffer> {
  let bytes: Buffer | undefined;
  if (compression === "" || size === 0) bytes = data.subarray(0, size);
  else if (compression === "zstd") bytes = await decompressZstd(data, size);
  else if (compression === "lz4") bytes = await decompressLz4(data, size);
  else throw new DamageError(`its compression, ${JSON.stringify(compression)}, is not zstd or lz4`);
  if (!bytes) throw new DamageError(`its ${compression} data does not decompress`);
  if (bytes.length !== size) throw new DamageError("it is not the size that it states");
  return bytes;
}

/** As much as can be had from data whose end is missing. */
export async function decompressStart(
  compression: string,
  data: Buffer,
  sizeMax: number,
): Promise<Buffer> {
  if (compression === "") return data;
  if (compression === "lz4") return decodeLz4Start(data, sizeMax);
  const frame = compression === "zstd" ? closeZstdFrame(data) : undefined;
  return (frame && (await decompressZstd(frame, sizeMax))) ?? Buffer.alloc(0);
}
