/** JPEG and PNG, as `sensor_msgs/msg/CompressedImage` carries them. */

import { once } from "node:events";
import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";
import { PNG } from "pngjs";
import { bufferOf } from "../../support/bytes.js";
import { BadRecordError, messageOf } from "../../support/errors.js";
import { quoted } from "../payload-value.js";
import { checkSize, PIXELS_MAX, type Picture } from "./picture.js";

/** As text, so that it needs no file of its own beside a bundle. An error ends the thread. */
const PROGRAM = `
const { parentPort, workerData } = require("node:worker_threads");
const jpeg = require(workerData);
parentPort.on("message", ([method, input, options]) => {
  const { width, height, data } = jpeg[method](input, options);
  parentPort.postMessage({ width, height, data });
});`;

const DECODING = { useTArray: true, maxResolutionInMP: PIXELS_MAX / 1e6, maxMemoryUsageInMB: 512 };

/**
 * JPEG coding in JavaScript takes a large part of a second, in which no Record would move, so a
 * thread does it, one job at a time. The thread starts at the first call, and again after a failure.
 */
export class JpegThread {
  #worker: Worker | undefined;

  /** `quality` runs from 1 to 100. */
  async encode(picture: Picture, quality: number, signal?: AbortSignal): Promise<Uint8Array> {
    return (await this.#call("encode", picture, quality, signal)).data;
  }

  decode(bytes: Uint8Array, signal?: AbortSignal): Promise<Picture> {
    return this.#call("decode", bytes, DECODING, signal);
  }

  async close(): Promise<void> {
    const worker = this.#worker;
    this.#worker = undefined;
    await worker?.terminate();
  }

  async #call(
    method: string,
    input: unknown,
    options: unknown,
    signal: AbortSignal | undefined,
  ): Promise<Picture> {
    signal?.throwIfAborted();
    this.#worker ??= startWorker();
    this.#worker.postMessage([method, input, options]);
    try {
      const [result] = await once(this.#worker, "message", { signal });
      return result;
    } catch (error) {
      await this.close();
      throw new BadRecordError(`cannot ${method} the JPEG: ${messageOf(error)}`);
    }
  }
}

function startWorker(): Worker {
  const workerData = createRequire(import.meta.url).resolve("jpeg-js");
  const worker = new Worker(PROGRAM, { eval: true, workerData, execArgv: [] });
  // A call that was given up may still fail.
  return worker.on("error", () => undefined);
}

const JPEG_START = Buffer.from([0xff, 0xd8, 0xff]);
const JPEG_END = Buffer.from([0xff, 0xd9]);
const PNG_START = Buffer.from("\x89PNG\r\n\x1a\n", "latin1");

/** Among the markers that start a frame, these three are something else. */
const NOT_FRAMES: readonly number[] = [0xc4, 0xc8, 0xcc];

/** A JPEG is decoded only if it has to be turned. */
export type Frame = { readonly jpeg: Uint8Array } | { readonly picture: Picture };

function checkJpeg(bytes: Buffer): void {
  for (let at = 2; at + 9 <= bytes.length && bytes[at] === 0xff; ) {
    const marker = bytes.readUInt8(at + 1);
    if (marker >> 4 === 0xc && !NOT_FRAMES.includes(marker)) {
      checkSize(bytes.readUInt16BE(at + 7), bytes.readUInt16BE(at + 5));
      if (bytes.lastIndexOf(JPEG_END) > at) return;
      break;
    }
    // A marker may have any number of 0xff before it.
    at += marker === 0xff ? 1 : 2 + bytes.readUInt16BE(at + 2);
  }
  throw new BadRecordError("the JPEG is damaged or cut short");
}

/** Looks at every chunk, since the decoder would believe a second header. */
function checkPng(bytes: Buffer): void {
  for (let at = PNG_START.length; at + 21 <= bytes.length; at += 12 + bytes.readUInt32BE(at)) {
    if (bytes.toString("latin1", at + 4, at + 8) !== "IHDR") continue;
    checkSize(bytes.readUInt32BE(at + 8), bytes.readUInt32BE(at + 12));
    // The decoder sets no limit to what these inflate to.
    if (bytes[at + 20] !== 0) throw new BadRecordError("an interlaced PNG is not supported");
  }
}

function decodePng(bytes: Buffer): Picture {
  checkPng(bytes);
  try {
    const { width, height, data } = PNG.sync.read(bytes);
    return { width, height, data };
  } catch (error) {
    // The decoder reads past the end of a chunk that is too short, and Node's words tell nothing.
    const hasStumbled = error instanceof RangeError || error instanceof TypeError;
    const cause = hasStumbled ? "it is damaged or cut short" : messageOf(error);
    throw new BadRecordError(`cannot decode the PNG: ${cause}`);
  }
}

/** Goes by the bytes, since publishers spell `format` in many ways. Throws `BadRecordError`. */
export function frameOfCompressed(format: string, data: Uint8Array): Frame {
  const bytes = bufferOf(data);
  const startsWith = (start: Buffer): boolean => start.equals(bytes.subarray(0, start.length));
  if (startsWith(PNG_START)) return { picture: decodePng(bytes) };
  if (!startsWith(JPEG_START)) {
    throw new BadRecordError(`the image in the format ${quoted(format)} is neither JPEG nor PNG`);
  }
  checkJpeg(bytes);
  return { jpeg: bytes };
}
