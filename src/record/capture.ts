/** The black box's requests and reports. Times are nanoseconds since 1970. */

export const CAPTURES_TOPIC = "/dc/captures";

/** The black box's own Source, which also owns its holds on the log. */
export const CAPTURES_SOURCE = "captures";

/** Takes what only the black box wants, so that it never fills an offline Destination's backlog. */
export const CAPTURES_LANE = "captures";

/** In the data folder. */
export const CAPTURES_FOLDER = "captures";

/** A trigger keeps its reason, so the reason's length is limited. */
export const REASON_LENGTH_MAX = 255;

export interface CaptureOptions {
  /** The Record time that the window lies around. By default, the topics' present time. */
  readonly time?: bigint;
  /** Only this robot's Records. By default, every robot's. */
  readonly origin?: string;
  /** Goes into the capture's Record. */
  readonly reason?: string;
}

export interface CaptureWindow {
  /** Names the File too. */
  readonly id: string;
  /** The id in the configuration. */
  readonly capture: string;
  readonly time: bigint;
  /** Both are inclusive. */
  readonly start: bigint;
  readonly end: bigint;
}

/** The answer to a trigger. An ignored trigger gets the window of the capture that blocks it. */
export interface TriggeredCapture extends CaptureWindow {
  /** Where the File will be, once its Record is on `/dc/captures`. */
  readonly path: string;
  readonly ignored?: "cooldown" | "busy";
  /** What is known by now. The Record on `/dc/captures` has the final list. */
  readonly truncated: readonly Truncation[];
}

/** Why a File may lack some of its window. */
export type Truncation =
  | "no_messages"
  | "late_start"
  | "max_size"
  | "memory_size"
  | "evicted"
  | "damaged"
  | "restart"
  | "stalled"
  | "overflow"
  | "gaps"
  | "dead"
  | "backpressure";

export interface CaptureCause {
  readonly trigger: "alert" | "condition" | "flush" | "command";
  /** The Alert's type, the Condition's id, or the caller's text. */
  readonly reason?: string;
  readonly alert_id?: number | string;
  readonly incident_id?: string;
}

/** An Alert's id counts within one store. The id of its Record on `/dc/alerts` tells which. */
export interface AlertRecord {
  readonly alert_id: number | string;
  readonly record_id: string;
}

/** The payload of a Record on `/dc/captures`. */
export interface CaptureReport extends CaptureWindow, CaptureCause {
  /** The robots in the File, where several share it because many triggered at once. */
  readonly origins?: readonly string[];
  /** The other Alerts that share the File. */
  readonly covered_alerts?: readonly (number | string)[];
  /** Where `alert_id` and `covered_alerts` came from. */
  readonly alert_records?: readonly AlertRecord[];
  readonly messages: number;
  /** Those of `messages` that are latched and from before the window. */
  readonly latched: number;
  readonly topics: readonly { readonly topic: string; readonly messages: number }[];
  readonly first_time?: bigint;
  readonly last_time?: bigint;
  readonly bytes: number;
  readonly truncated: readonly Truncation[];
  /** How many messages of the window `max_size` left out. */
  readonly left_out: number;
  /** The ids of older captures whose Files were removed since the last Record. */
  readonly displaced: readonly string[];
  /** Why there is no File. */
  readonly error?: string;
  readonly local_paths?: { readonly mcap: string };
}
