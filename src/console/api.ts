/**
 * The console's JSON API: every route and every server-sent event. It holds only types and imports
 * only types, so the page can use it. Times are milliseconds since 1970, and rates are per second.
 */
import type { Silence } from "../record/alert.js";
import type { Fetch } from "../record/fetch.js";
import type { Health } from "../record/health.js";
import type { HistoryTimeline } from "../record/history.js";
import type { Status } from "../record/ledger.js";
import type { ReportRow } from "../record/report.js";
import type { InspectorUpdate, Trace } from "../record/trace.js";

export type { DestinationStatus, LaneStatus, SourceStatus, Status } from "../record/ledger.js";
export type * from "../record/trace.js";
export type { Fetch, ReportRow, Silence };

/** The body of every reply whose status is not 200. */
export interface ApiError {
  readonly error: string;
}

export interface About {
  readonly version: string;
  /** `live`: an engine runs. `folder`: none does. `trace`: there is only the inspector. */
  readonly mode: "live" | "folder" | "trace";
  /** The engine's origin, the data folder, or the trace's file. */
  readonly title: string;
}

// Fleet

export interface Pose {
  readonly x: number;
  readonly y: number;
  /** Radians, anticlockwise from the x axis. */
  readonly heading: number;
  /** False for the position in a heartbeat or a health report, which has no heading. */
  readonly has_heading?: false;
  /** Metres a second. */
  readonly speed: number;
}

export interface Robot {
  readonly id: string;
  readonly model: string | null;
  /** `#rrggbb`: the fleet file's, or else one that follows from the id. */
  readonly color: string;
  readonly online: boolean;
  readonly last_seen_ms: number | null;
  readonly pose: Pose | null;
  /** Oldest first. */
  readonly trail: readonly (readonly [x: number, y: number])[];
  /** From its last report. Absent for a robot that has never had a link. */
  readonly health?: HealthSummary;
  /** Set while it has a Silence. */
  readonly silenced?: true;
}

export interface HealthSummary {
  readonly version: string;
  readonly backlog: number;
  /** Its `overflow`, `gaps` and `evicted`. */
  readonly lost: number;
  readonly disk_free_bytes: number | null;
}

export interface FleetUpdate {
  /**
   * True: these are all the robots, with whole trails. False: only those that have changed, each
   * with only the new points of its trail.
   */
  readonly reset: boolean;
  /** The server's clock, against which `last_seen_ms` is an age. */
  readonly now_ms: number;
  /** How many points of a trail to keep. It shrinks as the fleet grows. */
  readonly trail_points: number;
  readonly robots: readonly Robot[];
  /** Why the fleet's store cannot be read at present. */
  readonly error?: string;
}

/** Metres, and radians anticlockwise. */
export interface PlanePose {
  readonly x: number;
  readonly y: number;
  readonly yaw: number;
}

export interface MapQuery {
  /** By default, the first that has a map. */
  readonly robot?: string;
  /** The `version` of a grid whose cells the client has. */
  readonly known?: string;
}

/** The known part of an occupancy grid, with at most 2,048 cells a side. */
export interface MapGrid {
  readonly version: string;
  readonly time_ms: number;
  readonly frame: string;
  readonly width: number;
  readonly height: number;
  /** Metres a cell. */
  readonly resolution: number;
  /** The outer corner of the first cell, in `frame`. */
  readonly pose: PlanePose;
  /** Base64 of zlib. A byte a cell, row by row from the first: 0 to 100, or -1 for unknown. */
  readonly cells?: string;
}

export interface FloorMap {
  /** Both are null where there is no map. */
  readonly robot: string | null;
  readonly topic: string | null;
  readonly grid: MapGrid | null;
  /** By robot: its odometry's frame in the grid's, where a transform has said that. */
  readonly frames: Readonly<Record<string, PlanePose>>;
  /** Why the grid cannot be drawn. */
  readonly error?: string;
}

type AlertStatus = "open" | "acknowledged" | "resolved";

export interface Alert {
  readonly id: string;
  readonly robot_id: string;
  readonly alert_type: string;
  readonly severity: string;
  readonly status: AlertStatus;
  readonly pos_x: number | null;
  readonly pos_y: number | null;
  readonly created_ms: number;
  readonly acknowledged_ms: number | null;
  readonly resolved_ms: number | null;
  /** What the Rule said of it. */
  readonly detail: string | null;
  readonly acknowledged_note: string | null;
  readonly resolved_note: string | null;
}

/** With any of these, the list is one page of the store's Alerts, newest first. */
export interface AlertQuery {
  readonly robot?: string;
  readonly status?: AlertStatus | "unresolved";
  /** 100 by default, and 5,000 at most. */
  readonly limit?: number;
  readonly offset?: number;
}

export interface NoteBody {
  readonly note?: string;
}

export interface AlertList {
  /** The open ones, the acknowledged ones, and the latest resolved ones; each newest first. */
  readonly alerts: readonly Alert[];
  /** For a query: whether there are older ones. */
  readonly more?: boolean;
  /** Why the fleet's store cannot be read at present. */
  readonly error?: string;
}

export interface AlertDetail {
  readonly alert: Alert;
  readonly from_ms: number;
  readonly to_ms: number;
  /** The robot's speed and position, and the field that the Rule watches. Empty without data. */
  readonly series: readonly Series[];
  readonly capture: {
    readonly name: string;
    readonly bytes: number | null;
    /** Where to download it, or null when the file is no longer here. */
    readonly url: string | null;
  } | null;
  /** A capture or a fetch that the Alert has triggered is still being made. */
  readonly capturing: boolean;
}

// One robot

export interface Mission {
  /** Null for an intervention. */
  readonly id: string | null;
  readonly time_ms: number;
  /** `succeeded`, `failed`, `cancelled`, `aborted` or `intervention`. */
  readonly outcome: string;
}

/** A forward Destination of the engine that serves the console. */
export interface Uplink {
  readonly id: string;
  readonly connected: boolean;
  readonly error: string | null;
}

export interface RobotDetail {
  readonly id: string;
  /** `own`: this data folder is the robot's. `none`: it has no token and has never had a link. */
  readonly link: "up" | "down" | "own" | "none";
  readonly token: "valid" | "revoked" | null;
  /** Its last report. For `own`, what the data folder says now. */
  readonly health: (HealthSummary & Pick<Health, "losses">) | null;
  readonly report: Health | null;
  /** Empty unless the link is `own`. */
  readonly uplinks: readonly Uplink[];
  /** Those that have not ended. */
  readonly silences: readonly Silence[];
  /** The ends of the newest 100, and its interventions among them. */
  readonly missions: readonly Mission[];
}

export interface RobotHistory {
  /** Null until the robot has answered, and where it lets nothing be fetched. */
  readonly timeline: HistoryTimeline | null;
  /** When the timeline was read. */
  readonly read_ms: number | null;
  /** False once the robot has said that its uplink has no `allow_fetch`. */
  readonly allows_fetch: boolean;
}

export interface SilenceBody {
  readonly robot_id: string;
  readonly duration_ms: number;
  readonly alert_type?: string;
  readonly reason?: string;
}

/** As the flags of `report`. */
export interface ReportQuery {
  readonly since?: string;
  readonly until?: string;
  readonly robot?: string;
}

// Pipeline

export type NodeRole = "source" | "measurement" | "group" | "rule" | "shipper" | "destination";

export interface PipelineNode {
  /** `<role>:<name>`. A Source's, Measurement's, Group's or Destination's name is its Ledger key. */
  readonly id: string;
  readonly role: NodeRole;
  readonly name: string;
  /** The plugin, or the Shipper's mode. */
  readonly kind: string | null;
  /** Such as `active`, `connected`, `waiting`, `blocked`, `removed` or `stopped`. */
  readonly state: string;
  /**
   * `slow`: it works, and falls behind or is held back. `lossy`: it works, and has dead letters or
   * is losing Records or Files. `idle`: it does not run.
   */
  readonly health: "ok" | "slow" | "lossy" | "down" | "idle";
  /** What its rate and its backlog count. */
  readonly unit: "records" | "files";
  /** Records that it gives or, for a Destination, delivers. Null where nothing counts them. */
  readonly rate: number | null;
  /** Records that wait for it. */
  readonly backlog: number;
  /** How long the oldest of them has waited. */
  readonly backlog_age_ms: number | null;
  /** Its dead letters. */
  readonly parked: number;
  readonly error: string | null;
}

export interface PipelineEdge {
  readonly from: string;
  readonly to: string;
  readonly rate: number | null;
  /** The topics, globs and Datasets that pass. */
  readonly inputs: readonly string[];
}

/** One line of the Ledger: Records, or the Uploader's Files, that did not go on, and why. */
export interface Loss {
  readonly node: string;
  readonly fate:
    | "filtered"
    | "redacted"
    | "overflow"
    | "dead"
    | "gaps"
    | "evicted"
    | "expired"
    | "faults"
    | "missing"
    | "refused"
    | "failed"
    | "shed"
    | "corrupt";
  readonly cause: string;
  readonly count: number;
}

export interface Upload {
  readonly id: string;
  readonly destination: string;
  readonly path: string;
  /** A state of the upload machine, such as `queued`, `uploading` or `backoff`. */
  readonly state: string;
  readonly bytes: number | null;
  readonly sent_bytes: number;
  readonly error: string | null;
}

export interface Pipeline {
  readonly now_ms: number;
  readonly nodes: readonly PipelineNode[];
  readonly edges: readonly PipelineEdge[];
  /** The nodes at which Records begin to pile up, the worst first, each with a sentence. */
  readonly backpressure: readonly { readonly node: string; readonly reason: string }[];
  readonly losses: readonly Loss[];
  /** As `status --json` prints it. */
  readonly ledger: Status;
  /** Null when no Destination takes Files. `counts` are Files by state. */
  readonly uploads: {
    readonly counts: Readonly<Record<string, number>>;
    readonly active: readonly Upload[];
    readonly uploader_running: boolean;
  } | null;
}

export interface DeadLetter {
  /** The Record's. Each Destination that refuses a Record has a letter of its own. */
  readonly id: string;
  /** The Source or Destination that parked it. */
  readonly from: string;
  readonly topic: string;
  readonly time_ms: number;
  readonly cause: string;
  readonly reason: string;
  readonly bytes: number;
  /** The start of the payload, as text. */
  readonly preview: string;
}

export interface DeadLetterList {
  readonly total: number;
  /** How many each Source and Destination has, the most first. */
  readonly places: readonly {
    readonly role: "source" | "destination";
    readonly from: string;
    readonly count: number;
  }[];
  /** The newest 200, newest first. */
  readonly letters: readonly DeadLetter[];
}

/** Every part that is given must match, so `{}` is every letter. */
export interface RetryRequest {
  readonly ids?: readonly string[];
  readonly from?: string;
  readonly topic?: string;
}

export interface RetryReply {
  readonly requeued: number;
  /** The letters that stay parked, by why. */
  readonly left: Readonly<Record<string, number>>;
}

// Data

export interface Topic {
  readonly topic: string;
  /** The message type, where it has one. */
  readonly type: string | null;
  /** Null for a topic that is only in the store. */
  readonly rate: number | null;
  readonly last_ms: number;
  /** The start of the last payload's JSON. */
  readonly preview: string;
}

export interface TopicList {
  /** By name. */
  readonly topics: readonly Topic[];
  /** There are more topics than are kept track of. */
  readonly truncated: boolean;
}

export interface TailRecord {
  readonly id: string;
  readonly origin: string;
  readonly topic: string;
  readonly time_ms: number;
  /** JSON as text, so that integers keep every digit; or why it cannot be decoded. */
  readonly data: string;
  /** `data` is cut short or is a reason, so it does not parse. */
  readonly truncated: boolean;
}

export interface TopicDetail {
  readonly topic: string;
  /** The last Records, oldest first. */
  readonly records: readonly TailRecord[];
  /** Their numeric fields, such as `pose.position.x` or `ranges.0`. */
  readonly fields: readonly string[];
  /** The fields whose value differs between them, first those that the most of them have. */
  readonly changing: readonly string[];
  /** The robots that have sent it. On a large topic, a later reply may have more. */
  readonly origins: readonly string[];
  /** Whether it may be an image or a laser scan, which `/api/picture` gives. */
  readonly has_picture: boolean;
}

export interface TailUpdate {
  /** Oldest first. */
  readonly records: readonly TailRecord[];
  /** Records that came since the last update, and are not shown. */
  readonly skipped: number;
}

/** Without `to_ms` it ends at the topic's last Record; without `from_ms`, it spans `span_ms`. */
export interface PlotRange {
  readonly from_ms?: number;
  readonly to_ms?: number;
  /** 300,000 by default; 0 is all that there is. */
  readonly span_ms?: number;
  /** At most this many in a series: 600 by default, and 5,000 at most. */
  readonly points?: number;
}

export interface PlotLine {
  readonly topic: string;
  readonly field: string;
  readonly origin?: string;
}

export interface SeriesQuery extends PlotLine, PlotRange {}

export interface PlotQuery extends PlotRange {
  /** As JSON. The first line's topic sets the range's default end. */
  readonly lines: readonly PlotLine[];
}

export interface Series extends PlotLine {
  /** Ascending, and as long as `values`. */
  readonly times_ms: readonly number[];
  readonly values: readonly number[];
  /** The neighbouring points between which Records are missing. */
  readonly gaps_ms: readonly (readonly [from: number, to: number])[];
  /** There were more Records than points. The lowest and the highest of each moment are kept. */
  readonly downsampled: boolean;
  /** No store has these Records. It is what the map was shown, and can miss a spike. */
  readonly sampled?: true;
  /** Why a store could not be read, so that some points may be missing. */
  readonly error?: string;
}

export interface Plot {
  readonly from_ms: number;
  readonly to_ms: number;
  /** One for each line and origin. */
  readonly series: readonly Series[];
  /** A line has more origins than are given. */
  readonly truncated: boolean;
  /** Why a store could not be read, so that some points may be missing. */
  readonly error?: string;
}

/** A topic's last Record. One that is no image and no laser scan has neither key. */
export interface Picture {
  readonly origin: string;
  readonly time_ms: number;
  /** A JPEG, as a `data:` URL. */
  readonly image?: { readonly url: string };
  /** Radians and metres. A range is null where the beam met nothing. */
  readonly scan?: {
    readonly angle_min: number;
    readonly angle_increment: number;
    readonly ranges: readonly (number | null)[];
  };
}

// Fetches

/** The times are RFC 3339, or nanoseconds as text. */
export interface FetchBody {
  readonly robot_id: string;
  readonly start: string;
  readonly end: string;
  readonly topics?: readonly string[];
}

/** A window of this data folder's own history, in the form of a fetch. */
export interface Export extends Fetch {
  /** How much of it is written, from 0 to 1. */
  readonly share: number;
}

// Routes

export interface GetRoutes {
  "/api/about": { reply: About };
  "/api/fleet": { reply: FleetUpdate };
  "/api/robot": { query: { id: string }; reply: RobotDetail };
  "/api/robot/history": { query: { id: string }; reply: RobotHistory };
  "/api/report": { query: ReportQuery; reply: { readonly rows: readonly ReportRow[] } };
  "/api/alerts": { query: AlertQuery; reply: AlertList };
  "/api/alerts/:id": { reply: AlertDetail };
  "/api/exports": { query: { robot?: string }; reply: { readonly exports: readonly Export[] } };
  "/api/fetches": { query: { robot?: string }; reply: { readonly fetches: readonly Fetch[] } };
  "/api/fetches/:id": { reply: Fetch };
  "/api/map": { query: MapQuery; reply: FloorMap };
  "/api/pipeline": { reply: Pipeline };
  "/api/dead-letters": { reply: DeadLetterList };
  "/api/topics": { reply: TopicList };
  "/api/topic": { query: { topic: string }; reply: TopicDetail };
  "/api/series": { query: SeriesQuery; reply: Series };
  "/api/plot": { query: PlotQuery; reply: Plot };
  "/api/picture": { query: { topic: string; origin?: string }; reply: Picture };
  /** It comes as an attachment, so a link to it saves the file. */
  "/api/trace": { reply: Trace };
}

/** A body is JSON. An unknown Alert is 404, and a transition that it cannot make is 409. */
export interface PostRoutes {
  "/api/alerts/:id/ack": { body: NoteBody; reply: Alert };
  "/api/alerts/:id/resolve": { body: NoteBody; reply: Alert };
  "/api/silences": { body: SilenceBody; reply: Silence };
  "/api/silences/:id/end": { reply: Silence };
  "/api/exports": { body: FetchBody; reply: Export };
  "/api/exports/:id/cancel": { reply: Export };
  "/api/fetches": { body: FetchBody; reply: Fetch };
  "/api/fetches/:id/cancel": { reply: Fetch };
  "/api/dead-letters/retry": { body: RetryRequest; reply: RetryReply };
}

/**
 * `GET /api/events?streams=fleet,alerts`, by event name. Each stream starts with its whole state.
 * `about` always comes first, and `tail` needs `&topic=`.
 */
export interface Events {
  about: About;
  fleet: FleetUpdate;
  alerts: AlertList;
  pipeline: Pipeline;
  topics: TopicList;
  tail: TailUpdate;
  inspector: InspectorUpdate;
  /** A stream cannot be read at present. It goes on when it can. */
  fault: { readonly stream: string; readonly error: string };
}
