/** What the Forward plugins and the engine give each other on a link between two dc-engines. */
import type { StreamName } from "../../protocols/forward/link-session.js";
import type { ChannelSender } from "../../record/record.js";

/** The other end, for one session. A session outlives its connections. */
export interface LinkPeer {
  readonly ended: AbortSignal;
  /** Waits through any outage that the session survives. */
  call(stream: StreamName, request: object): Promise<unknown>;
}

/** The engine's side of one session. */
export interface LinkHandler {
  answer(request: unknown): Promise<unknown>;
}

/** Durations are in milliseconds. */
export interface UplinkSettings {
  readonly health_interval: number;
  readonly allow_fetch: readonly string[];
  readonly max_fetch_size: number;
}

export interface UplinkHandler extends LinkHandler {
  /**
   * Brings this engine's Alerts up to date on the server. Resolves to the prefix of their Records'
   * ids, or to undefined when the server has not taken them.
   */
  joinAlerts(): Promise<string | undefined>;
  /** Waits briefly for what the server's Rules should know before a batch: the Alerts, and the health. */
  beforeRecords(): Promise<unknown>;
}

/** A robot's engine, as its `forward` Destination sees it. */
export interface UplinkHost {
  readonly origin: string;
  /** New at each start, so that the server can tell two clones apart. */
  readonly engine: string;
  /** The entry's `max_rate`. */
  readonly bytesPerSecond: number | undefined;
  open(server: LinkPeer, settings: UplinkSettings): UplinkHandler;
  /** Resolves when the work that outlives a session has ended. */
  stop(): Promise<void>;
}

export interface RobotPeer extends LinkPeer {
  /** The token's robot, or else the sender's own origin. */
  readonly robot: string;
  /** The name that the sender has for itself. */
  readonly origin: string;
  /** What the channels of its own Records carry. */
  readonly sender: ChannelSender;
  readonly address: string;
  readonly isAttached: boolean;
  /** Some of the topics that it has sent as its own. */
  readonly topics: ReadonlySet<string>;
}

/** A server's engine, as its `forward` Source sees it. */
export interface IngestHost {
  readonly dataDir: string;
  open(robot: RobotPeer): LinkHandler;
}

/** A Destination whose connection does more than carry batches. */
export interface DestinationLink {
  /** Whether the Alerts' lane may be written, as `urgent`, while another write is under way. */
  readonly overtakes: boolean;
  /** While it `overtakes`: the size of a batch in the log, and the least time between two. */
  readonly pace: { readonly bytes: number; readonly intervalMs: number } | undefined;
  /** Rejects when the connection is lost, though it is idle. Resolves when the signal aborts. */
  watch(signal: AbortSignal, worked: () => void): Promise<void>;
  /** The Destination will not connect again. */
  end(): Promise<void>;
}
