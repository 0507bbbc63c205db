import type { SecureContextOptions } from "node:tls";
import type { z } from "zod";
import { RecordView } from "../../../formats/record-view.js";
import { type Place, RECORDS_TAG, type Welcome } from "../../../protocols/forward/extension.js";
import { type BodyWriter, bodyBytesOf } from "../../../protocols/forward/raw-records.js";
import type { DcRecord } from "../../../record/record.js";
import type { RoutedRecord } from "../../../record/routed.js";
import { BadRecordError } from "../../../support/errors.js";
import {
  type Destination,
  type DestinationBatch,
  type DestinationContext,
  type DestinationDefinition,
  defineDestination,
} from "../../api/destination.js";
import { readTlsFiles } from "../../api/tls.js";
import { type ForwardDestinationConfig, forwardDestinationConfig } from "./config.js";
import { Hop } from "./hop.js";
import { PlainFrames } from "./plain-frames.js";
import { type Delivery, ForwardSession } from "./session.js";
import { SilenceError } from "./socket.js";

/** Small enough for a slow link to finish within the timeout, and for a server to hold many. */
const FRAME_BYTES: number = 128 * 1024;

/** How far the wait for a plain server grows, as a multiple of `timeout`. */
const TIMEOUT_FACTOR_MAX = 8;

/** Leaves space for the frame's options, and for what gzip adds to bytes that it cannot shrink. */
function bodyBytesMax({ frame_bytes }: Welcome): number {
  return Math.floor(frame_bytes * 0.999) - 256;
}

function* peerFrames(
  bodies: BodyWriter,
  records: readonly RoutedRecord[],
  { hop, first }: Place,
  frameBytes: number,
): Generator<Delivery> {
  for (let done = 0; done < records.length; ) {
    const { bytes, count } = bodies.write(records, done, frameBytes);
    yield { tag: RECORDS_TAG, entries: bytes, dc: { hop, first: first + done } };
    done += count;
  }
}

class Forwarder implements Destination {
  readonly #config: ForwardDestinationConfig;
  readonly #context: DestinationContext;
  readonly #tls: SecureContextOptions | undefined;
  readonly #plain: PlainFrames;
  readonly #hop = new Hop();
  #session: ForwardSession | undefined;
  /** Once the server has been a dc-engine, its silence is not taken for a plain server's. */
  #wasPeer = false;
  #timeoutFactor = 1;

  constructor(
    config: ForwardDestinationConfig,
    context: DestinationContext,
    tls: SecureContextOptions | undefined,
  ) {
    this.#config = config;
    this.#context = context;
    this.#tls = tls;
    this.#plain = new PlainFrames(context.shape);
  }

  async connect(signal: AbortSignal): Promise<void> {
    this.#session = new ForwardSession(this.#config, this.#context.clock, { tls: this.#tls });
    await this.#session.open(this.#wasPeer, signal);
  }

  check(record: DcRecord): void {
    const { welcome, isAnswered } = this.#session ?? {};
    if (!welcome) {
      // A dc-engine would take what cannot be decoded, so nothing is parked on a guess.
      if (isAnswered) this.#plain.entryOf(record);
    } else if (bodyBytesOf(RecordView.rawOf(record)) > bodyBytesMax(welcome)) {
      const limit = `the server's max_frame_size of ${welcome.frame_bytes} bytes`;
      throw new BadRecordError(`it does not fit in ${limit}`);
    }
  }

  async write(batch: DestinationBatch): Promise<void> {
    // Servers and firewalls close idle connections, and that is no outage.
    if (this.#session?.isLost) {
      await this.close();
      await this.connect(batch.signal);
    }
    // The server may not be the one that the Records were checked for.
    for (const record of batch.records) this.check(record);
    const session = this.#session as ForwardSession;
    if (session.welcome) await this.#writeToPeer(batch, session, session.welcome);
    else await this.#writePlain(batch, session);
    this.#plain.settled();
  }

  async close(): Promise<void> {
    const session = this.#session;
    this.#session = undefined;
    if (session?.welcome || session?.isAnswered) this.#wasPeer = session.welcome !== undefined;
    await session?.close();
  }

  async #writeToPeer(
    batch: DestinationBatch,
    session: ForwardSession,
    welcome: Welcome,
  ): Promise<void> {
    // A Record travels once, whatever rows it has: the server's own Datasets make those.
    const records = [...new Set(batch.records.map(RecordView.rawOf))];
    const place = await this.#hop.begin(batch, records);
    const frameBytes = Math.min(FRAME_BYTES, bodyBytesMax(welcome));
    const frames = peerFrames(session.bodies, records, place, frameBytes);
    await session.deliver(frames, batch, this.#config.timeout);
    this.#hop.acknowledged(place, records.length);
  }

  async #writePlain(batch: DestinationBatch, session: ForwardSession): Promise<void> {
    let frames: Delivery[];
    try {
      frames = this.#plain.framesOf(batch.records, FRAME_BYTES);
    } catch (error) {
      await session.answer(batch.signal);
      throw error;
    }
    try {
      await session.deliver(frames, batch, this.#timeoutFactor * this.#config.timeout);
      this.#timeoutFactor = 1;
    } catch (error) {
      // A plain server that pushes back looks like a dead server, and each resend adds to its load.
      if (error instanceof SilenceError)
        this.#timeoutFactor = Math.min(2 * this.#timeoutFactor, TIMEOUT_FACTOR_MAX);
      throw error;
    }
  }
}

export const forwardDestination: DestinationDefinition<
  "forward",
  ForwardDestinationConfig,
  z.input<typeof forwardDestinationConfig>
> = defineDestination({
  kind: "forward",
  description: "Any Fluent Forward server. Another dc-engine gets each Record whole, and once.",
  config: forwardDestinationConfig,
  create: async (config, context) =>
    new Forwarder(config, context, config.tls && (await readTlsFiles(config.tls, context))),
});
