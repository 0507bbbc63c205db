/** A server's request for a window of a robot's history. Times are RFC 3339, to the nanosecond. */

export const FETCHES_TOPIC = "/dc/fetches";

/** In the server's data folder. */
export const FETCHES_FOLDER = "fetches";

/** A robot has at most so many unfinished fetches, and a fetch names at most so many topics. */
export const OPEN_FETCHES_MAX = 16;
export const FETCH_TOPICS_MAX = 64;

/** `waiting` is for the robot's link, and `preparing` for the robot to write the file. */
export type FetchState = "waiting" | "preparing" | "sending" | "done" | "failed" | "cancelled";

export interface FetchOptions {
  /** Nanoseconds since 1970, or RFC 3339. Both are inclusive. */
  readonly start: bigint | string;
  readonly end: bigint | string;
  /** Each is a topic, a prefix that ends in `/`, or a glob. By default, all that the robot allows. */
  readonly topics?: readonly string[];
  /** Where the server puts a copy of the file, which no retention removes. */
  readonly output?: string;
}

/** What the robot says of the file. Each list is cut at 256 entries. */
export interface FetchContents {
  readonly messages: number;
  readonly topics: readonly { readonly topic: string; readonly messages: number }[];
  readonly first_time: string | null;
  readonly last_time: string | null;
  /** What the file lacks of the request, and why. Empty for a whole window. */
  readonly missing: readonly { readonly cause: string; readonly message: string }[];
  /** Where the file lacks something: the times of which the robot has the wanted topics. */
  readonly available: readonly { readonly start: string; readonly end: string }[];
}

/** Also the payload of a Record on `/dc/fetches`, which adds `local_paths` for the Uploader. */
export interface Fetch {
  readonly id: number;
  readonly robot_id: string;
  readonly start: string;
  readonly end: string;
  readonly topics: readonly string[] | null;
  readonly state: FetchState;
  readonly requested_at: string;
  readonly finished_at: string | null;
  /** The Alert that asked for it. */
  readonly alert_id: number | null;
  /** These three are null until the robot has written the file. */
  readonly bytes: number | null;
  readonly sha256: string | null;
  readonly contents: FetchContents | null;
  readonly received_bytes: number;
  /** In the server's data folder, from when it is done until its retention ends. */
  readonly path: string | null;
  readonly output: string | null;
  /** Why it failed or does not go on, or why there is no `output`. */
  readonly error: string | null;
}

export function isFinished({ state }: Pick<Fetch, "state">): boolean {
  return state === "done" || state === "failed" || state === "cancelled";
}
