/** The robot's end of a link: one session, and the batches that are on their way in it. */
import type { Place, RecordsCall } from "../../../protocols/forward/extension.js";
import { clamp } from "../../../protocols/forward/link-meter.js";
import { type IncomingCall, LinkSession } from "../../../protocols/forward/link-session.js";
import { BodyWriter, type PackedRecords } from "../../../protocols/forward/raw-records.js";
import type { Clock } from "../../../support/clock.js";
import type { Throttle } from "../../../support/throttle.js";
import type { UplinkHandler, UplinkHost } from "../../api/link.js";
import type { ForwardDestinationConfig } from "./config.js";

/** A batch should take about this long, so that the Ledger moves and other lanes get their turn. */
const BATCH_MS = 4000;
const BATCH_BYTES_MIN: number = 16 * 1024;
const BATCH_BYTES_FIRST: number = 64 * 1024;
const BATCH_BYTES_MAX: number = 4 * 1024 * 1024;

/** The server stores a frame when all of it has come, so a batch has several. */
const FRAMES_PER_BATCH = 4;
const FRAME_BYTES_MAX: number = 128 * 1024;

type RecordStream = "alerts" | "records";

export interface OutgoingBatch extends Place {
  readonly records: PackedRecords;
  /** An earlier attempt may have delivered a part of it. */
  readonly isRepeated: boolean;
}

interface UplinkOptions {
  readonly config: ForwardDestinationConfig;
  readonly clock: Clock;
  readonly host: UplinkHost;
  readonly throttle: Throttle;
  /** The largest body that the server takes. */
  readonly bodyBytesMax: number;
}

export class Uplink {
  /** The server's name for the session. */
  readonly id: string;
  readonly session: LinkSession;
  /** How much of the log the next batch should have. */
  batchBytes: number = BATCH_BYTES_FIRST;
  readonly #deps: UplinkOptions;
  readonly #handler: UplinkHandler;
  readonly #bodies = { alerts: new BodyWriter(), records: new BodyWriter() };
  readonly #sending = new Map<RecordStream, Place & { readonly done: Promise<void> }>();

  constructor(id: string, deps: UplinkOptions) {
    const { config, clock, host, throttle } = deps;
    this.id = id;
    this.#deps = deps;
    this.session = new LinkSession({
      side: "robot",
      clock,
      throttle,
      compresses: config.compression !== "none",
      called: ({ request, answer, fail }: IncomingCall) =>
        void this.#handler.answer(request).then(answer, fail),
    });
    this.#handler = host.open(this.session, config);
  }

  /** Resolves when the server has the batch on disk. One that is on its way already goes on. */
  deliver(stream: RecordStream, batch: OutgoingBatch): Promise<void> {
    const { hop, first } = batch;
    const sending = this.#sending.get(stream);
    if (sending?.hop === hop && sending.first === first) return sending.done;
    const done = this.#send(stream, batch);
    this.#sending.set(stream, { hop, first, done });
    done.catch(() => this.#sending.get(stream)?.done === done && this.#sending.delete(stream));
    return done;
  }

  async #send(stream: RecordStream, batch: OutgoingBatch): Promise<void> {
    const { config, clock, bodyBytesMax } = this.#deps;
    const { hop, first, records } = batch;
    if (stream === "records") await this.#handler.beforeRecords();
    const beganMs = clock.monotonicMs();
    const joined = stream === "alerts" ? await this.#handler.joinAlerts() : undefined;
    const call = (done: number, body: Uint8Array): Promise<unknown> => {
      const request: RecordsCall = [hop, first + done, body, joined ?? null];
      const answered = this.session.call(stream, request);
      // When the session ends every open call fails, and only the first of them is awaited.
      answered.catch(() => undefined);
      return answered;
    };
    // The answer to a frame without Records says how much of the hop the server has on disk.
    const stored = batch.isRepeated ? Number(await call(0, new Uint8Array())) - first : 0;
    const frameBytes = Math.min(this.batchBytes / FRAMES_PER_BATCH, FRAME_BYTES_MAX, bodyBytesMax);
    const open: Promise<unknown>[] = [];
    for (let done = Math.max(0, Math.floor(stored) || 0); done < records.count; ) {
      if (open.length >= config.window) await open.shift();
      const { bytes, count } = this.#bodies[stream].write(records, done, frameBytes);
      open.push(call(done, bytes));
      done += count;
    }
    await Promise.all(open);
    if (stream === "records" && !batch.isRepeated) this.#resize(records.weight, beganMs);
  }

  #resize(bytes: number, beganMs: number): void {
    const tookMs = Math.max(1, this.#deps.clock.monotonicMs() - beganMs);
    const fitting = clamp((bytes * BATCH_MS) / tookMs, BATCH_BYTES_MIN, BATCH_BYTES_MAX);
    // A small batch takes a round trip, however fast the link is.
    if (tookMs > BATCH_MS || fitting > this.batchBytes) {
      this.batchBytes = Math.min(fitting, 4 * this.batchBytes);
    }
  }
}
