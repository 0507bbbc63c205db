import type { SecureContextOptions } from "node:tls";
import type { z } from "zod";
import { RecordView } from "../../../formats/record-view.js";
import {
  type LinkWelcome,
  type Place,
  RECORDS_TAG,
  type Welcome,
} from "../../../protocols/forward/extension.js";
import type { LinkSession } from "../../../protocols/forward/link-session.js";
import {
  type BodyWriter,
  bodyBytesOf,
  PackedRecords,
} from "../../../protocols/forward/raw-records.js";
import type { DcRecord } from "../../../record/record.js";
import type { RoutedRecord } from "../../../record/routed.js";
import { within } from "../../../support/deadline.js";
import { BadRecordError } from "../../../support/errors.js";
import { Throttle } from "../../../support/throttle.js";
import {
  type BatchContext,
  type Destination,
  type DestinationBatch,
  type DestinationContext,
  type DestinationDefinition,
  defineDestination,
  type EncodedBatch,
} from "../../api/destination.js";
import type { DestinationLink, UplinkHost } from "../../api/link.js";
import { readTlsFiles } from "../../api/tls.js";
import { type ForwardDestinationConfig, forwardDestinationConfig } from "./config.js";
import { Hop } from "./hop.js";
import { PlainFrames } from "./plain-frames.js";
import { type Delivery, ForwardSession, type LinkClient } from "./session.js";
import { SilenceError } from "./socket.js";
import { Uplink } from "./uplink.js";

/** Small enough for a slow link to finish within the timeout, and for a server to hold many. */
const FRAME_BYTES: number = 128 * 1024;

/** How far the wait for a plain server grows, as a multiple of `timeout`. */
const TIMEOUT_FACTOR_MAX = 8;

/** Leaves space for the frame's options, and for what gzip adds to bytes that it cannot shrink. */
function bodyBytesMax({ frame_bytes }: Welcome): number {
  return Math.floor(frame_bytes * 0.999) - 256;
}

/** A Record travels once, whatever rows it has: the server's own Datasets make those. */
function rawRecordsOf(views: readonly DcRecord[]): RoutedRecord[] {
  const all = views.map(RecordView.rawOf);
  return all.filter((raw, index) => index === 0 || raw !== all[index - 1]);
}

function* peerFrames(
  bodies: BodyWriter,
  records: PackedRecords,
  { hop, first }: Place,
  frameBytes: number,
): Generator<Delivery> {
  for (let done = 0; done < records.count; ) {
    const { bytes, count } = bodies.write(records, done, frameBytes);
    yield { tag: RECORDS_TAG, entries: bytes, dc: { hop, first: first + done } };
    done += count;
  }
}

/** Settles as the work does, or resolves to undefined when either signal aborts. */
async function withinBoth<Value>(
  first: AbortSignal,
  second: AbortSignal,
  work: Promise<Value>,
): Promise<Value | undefined> {
  const over = new AbortController();
  const end = (): void => over.abort();
  for (const signal of [first, second]) {
    if (signal.aborted) end();
    signal.addEventListener("abort", end);
  }
  try {
    return await within(over.signal, work);
  } finally {
    for (const signal of [first, second]) signal.removeEventListener("abort", end);
  }
}

class Forwarder implements Destination, DestinationLink {
  readonly link: DestinationLink = this;
  readonly #config: ForwardDestinationConfig;
  readonly #context: DestinationContext;
  readonly #tls: SecureContextOptions | undefined;
  readonly #plain: PlainFrames;
  readonly #hops = { alerts: new Hop(), records: new Hop() };
  readonly #throttle: Throttle;
  /** Outlives the connections, for as long as the server remembers it. */
  #uplink: Uplink | undefined;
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
    this.#throttle = new Throttle(context.clock, context.uplink?.bytesPerSecond);
  }

  get overtakes(): boolean {
    return this.#session?.welcome?.version === 2;
  }

  get pace(): DestinationLink["pace"] {
    const bytes = this.overtakes ? this.#uplink?.batchBytes : undefined;
    return bytes === undefined ? undefined : { bytes, intervalMs: this.#config.batch_interval };
  }

  async connect(signal: AbortSignal): Promise<void> {
    const { clock, uplink } = this.#context;
    const client = uplink && this.#clientOf(uplink);
    this.#session = new ForwardSession(this.#config, clock, { tls: this.#tls }, client);
    await this.#session.open(this.#wasPeer || this.#config.token !== undefined, signal);
  }

  async watch(signal: AbortSignal, worked: () => void): Promise<void> {
    const session = this.#session as ForwardSession;
    session.heard = worked;
    await withinBoth(signal, session.lost, new Promise(() => undefined));
    // A server that has not answered yet may be a dc-engine, for which an idle robot must stay linked.
    const mayBeLink = !session.isAnswered || session.welcome?.version === 2;
    if (!signal.aborted && mayBeLink) throw session.lost.reason;
  }

  async end(): Promise<void> {
    this.#uplink?.session.end("the Destination has stopped");
    await this.#context.uplink?.stop();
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

  /** Called only while there is a `pace`, so the server is a dc-engine. */
  beginBatch(): EncodedBatch {
    const session = this.#session as ForwardSession;
    const packed = new PackedRecords();
    return {
      get size(): number {
        return packed.weight;
      },
      add: (records) => {
        for (const record of records) this.check(record);
        packed.add(rawRecordsOf(records));
      },
      write: async (batch) => {
        if (packed.count > 0) await this.#writeToPeer(packed, batch, session);
        this.#plain.settled();
      },
    };
  }

  async write(batch: DestinationBatch): Promise<void> {
    // Servers and firewalls close idle connections, and that is no outage.
    if (this.#session?.isLost && !this.overtakes) {
      await this.close();
      await this.connect(batch.signal);
      // The engine must know of a link from the start of its connection.
      if (this.overtakes) throw new Error("the server has been replaced by a newer one");
    }
    // The server may not be the one that the Records were checked for.
    for (const record of batch.records) this.check(record);
    const session = this.#session as ForwardSession;
    if (!session.welcome) await this.#writePlain(batch, session);
    else await this.#writeToPeer(new PackedRecords(rawRecordsOf(batch.records)), batch, session);
    this.#plain.settled();
  }

  async close(): Promise<void> {
    const session = this.#session;
    this.#session = undefined;
    if (session?.welcome || session?.isAnswered) this.#wasPeer = session.welcome !== undefined;
    await session?.close();
  }

  async #writeToPeer(
    records: PackedRecords,
    batch: BatchContext,
    session: ForwardSession,
  ): Promise<void> {
    const welcome = session.welcome as Welcome;
    const stream = batch.urgent ? "alerts" : "records";
    const hop = this.#hops[stream];
    const place = await hop.begin(batch, records);
    if (welcome.version === 2) {
      session.lost.throwIfAborted();
      // The link applies `max_rate` itself, piece by piece.
      batch.sent(0);
      const outgoing = { ...place, records, isRepeated: batch.remembered !== undefined };
      const delivering = (this.#uplink as Uplink).deliver(stream, outgoing).then(() => true);
      if (!(await withinBoth(batch.signal, session.lost, delivering))) {
        throw session.lost.reason ?? batch.signal.reason;
      }
    } else {
      const frameBytes = Math.min(FRAME_BYTES, bodyBytesMax(welcome));
      const frames = peerFrames(session.bodies, records, place, frameBytes);
      await session.deliver(frames, batch, this.#config.timeout);
    }
    hop.acknowledged(place, records.count);
  }

  #clientOf(host: UplinkHost): LinkClient {
    const { origin, engine } = host;
    const kept = (): Uplink | undefined =>
      this.#uplink?.session.ended.aborted ? undefined : this.#uplink;
    return {
      offer: () => ({ origin, engine, session: kept()?.id, received: kept()?.session.received }),
      sessionOf: (welcome: LinkWelcome): LinkSession => {
        if (kept()?.id !== welcome.session) {
          this.#uplink?.session.end("the server has forgotten the session");
          const deps = { config: this.#config, clock: this.#context.clock, host };
          const limits = { throttle: this.#throttle, bodyBytesMax: bodyBytesMax(welcome) };
          this.#uplink = new Uplink(welcome.session, { ...deps, ...limits });
        }
        return (this.#uplink as Uplink).session;
      },
    };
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
