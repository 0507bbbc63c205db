/** The server's end of one robot's link. */
import { quoted } from "../../../formats/payload-value.js";
import { type LinkHello, readRecordsCall } from "../../../protocols/forward/extension.js";
import { checkWhole } from "../../../protocols/forward/frame.js";
import {
  type IncomingCall,
  LinkSession,
  type StreamName,
} from "../../../protocols/forward/link-session.js";
import { BodyReader } from "../../../protocols/forward/raw-records.js";
import { ALERTS_TOPIC } from "../../../record/alert.js";
import type { Channel, ChannelSender, RawRecord } from "../../../record/record.js";
import type { Clock } from "../../../support/clock.js";
import type { IngestHost, LinkHandler, RobotPeer } from "../../api/link.js";
import type { Item, PeerArrival } from "./arrivals.js";
import type { ForwardSourceConfig } from "./config.js";

/** Enough to tell whether two engines send the same topics. */
const TOPICS_MAX = 64;

/** `Arrivals` acknowledges only a frame that has a chunk. */
const CHUNK = new Uint8Array();

export interface RobotSessionDeps {
  readonly config: ForwardSourceConfig;
  readonly clock: Clock;
  readonly host: IngestHost | undefined;
  hasSpace(reader: { proceed(): void }): boolean;
  arrived(arrival: PeerArrival): void;
}

export class RobotSession implements RobotPeer {
  readonly id: string;
  readonly robot: string;
  readonly origin: string;
  readonly sender: ChannelSender;
  /** How often the robot wants a heartbeat. */
  readonly heartbeatMs: number;
  readonly topics: Set<string> = new Set();
  readonly session: LinkSession;
  address = "";
  readonly #deps: RobotSessionDeps;
  readonly #handler: LinkHandler | undefined;
  readonly #bodies: Partial<Record<StreamName, BodyReader>> = {};
  /** The channels that name another robot than the token's, each with the name that it gave. */
  readonly #foreign = new WeakMap<Channel, string>();

  /** `enrolled` is the robot whose token the connection has shown. */
  constructor(id: string, hello: LinkHello, enrolled: string | undefined, deps: RobotSessionDeps) {
    this.id = id;
    this.robot = enrolled ?? hello.origin;
    this.origin = hello.origin;
    this.heartbeatMs = hello.heartbeat_ms;
    this.sender = { engine: hello.engine, isEnrolled: enrolled !== undefined, reportsPose: false };
    this.#deps = deps;
    this.session = new LinkSession({
      side: "server",
      clock: deps.clock,
      recordsBytesMax: deps.config.max_frame_size,
      called: (call) => this.#called(call),
      mayRead: (stream) => !carriesRecords(stream) || deps.hasSpace(this.session),
    });
    this.#handler = deps.host?.open(this);
  }

  get ended(): AbortSignal {
    return this.session.ended;
  }

  get isAttached(): boolean {
    return this.session.isAttached;
  }

  call(stream: StreamName, request: object): Promise<unknown> {
    return this.session.call(stream, request);
  }

  #called(call: IncomingCall): void {
    if (carriesRecords(call.stream)) this.#takeRecords(call);
    else if (this.#handler) this.#handler.answer(call.request).then(call.answer, call.fail);
    else call.fail("this server takes only Records");
  }

  #takeRecords({ stream, request, answer }: IncomingCall): void {
    const { hop, first, body, joined } = readRecordsCall(request);
    checkWhole(body);
    this.#bodies[stream] ??= new BodyReader((channel) => this.#admit(channel));
    const records = this.#bodies[stream].read(body).map((record) => this.#itemOf(record, joined));
    const arrival: PeerArrival = {
      // A token must not be able to move another robot's hop.
      hop: this.sender.isEnrolled ? `${this.robot} ${hop}` : hop,
      origin: this.robot,
      first,
      records,
      bytes: body.length,
      chunk: CHUNK,
      sender: { acknowledge: () => answer(arrival.next) },
    };
    this.#deps.arrived(arrival);
  }

  /** The sender's own Records get the token's robot as their origin, whatever it calls itself. */
  #admit(channel: Channel): Channel {
    const { robot, origin, sender } = this;
    const isOwn = channel.origin === origin || channel.origin === robot;
    if (!isOwn && !sender.isEnrolled) return channel;
    const admitted = { ...channel, origin: robot, sender };
    if (!isOwn) this.#foreign.set(admitted, channel.origin ?? "");
    else if (this.topics.size < TOPICS_MAX) this.topics.add(channel.topic);
    return admitted;
  }

  #itemOf(record: RawRecord, joined: string | undefined): Item {
    const { channel } = record;
    const claimed = this.#foreign.get(channel);
    if (claimed !== undefined) {
      const reason = `the token of ${this.robot} cannot send as ${quoted(claimed)}`;
      return { record, cause: "foreign_origin", reason };
    }
    // The server's own store publishes these transitions, under the ids that its commands know.
    return joined && channel.idPrefix === joined && channel.topic === ALERTS_TOPIC
      ? "joined_alert"
      : record;
  }
}

function carriesRecords(stream: StreamName): boolean {
  return stream === "alerts" || stream === "records";
}
