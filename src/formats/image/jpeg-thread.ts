/** JPEG coding in JavaScript takes a large part of a second, in which no Record would move. */
import { once } from "node:events";
import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";
import { BadRecordError, messageOf } from "../../support/errors.js";
import { PIXELS_MAX, type Picture } from "./picture.js";

/** As text, so that it needs no file of its own beside a bundle. An error ends the thread. */
const PROGRAM = `
const { parentPort, workerData } = require("node:worker_threads");
const jpeg = require(workerData);
parentPort.on("message", ([method, input, options]) => {
  const { width, height, data } = jpeg[method](input, options);
  parentPort.postMessage({ width, height, data });
});`;

const DECODING = { useTArray: true, maxResolutionInMP: PIXELS_MAX / 1e6, maxMemoryUsageInMB: 512 };

/** Runs one job at a time. The thread starts at the first call, and again after a failure. */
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
