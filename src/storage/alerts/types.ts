import type {
  Alert,
  AlertNotes,
  AlertPayload,
  AlertStatus,
  Robot,
  Silence,
} from "../../record/alert.js";
import type { Health } from "../../record/health.js";

export interface Position {
  readonly x: number;
  readonly y: number;
}

/** A heartbeat without `time` only registers the robot. A missing key keeps its stored value. */
export interface Heartbeat {
  readonly robot: string;
  readonly model?: string | undefined;
  /**
   * The reading's time, in nanoseconds since 1970. An older time than the stored one is ignored.
   */
  readonly time?: bigint | undefined;
  readonly position?: Position | undefined;
  readonly speed?: number | undefined;
}

interface RuleTransition {
  readonly robot: string;
  readonly type: string;
  /** The event's own time, in nanoseconds since 1970. */
  readonly time: bigint;
  readonly position?: Position | undefined;
  /**
   * `behind` says that later input is still to come, which may show that the cause is over. Without
   * either, the transition's age decides whether it pages.
   */
  readonly timing?: "current" | "behind" | undefined;
  /** The id prefix of the recording that opened the Alert. */
  readonly recording?: string | undefined;
}

/**
 * Does nothing while the robot has an unresolved Alert of the type, or when `time` lies between a
 * minute before a stored one's opening and its end: that is history, read again. Registers an
 * unknown robot.
 */
export interface Opening extends RuleTransition {
  readonly action: "open";
  /** By default `high`. */
  readonly severity?: string | undefined;
  readonly message?: string | undefined;
  /** The input cannot have been read before, so a stored Alert at that time is another episode. */
  readonly isFirstRead?: boolean | undefined;
}

/** An unresolved Alert that has not paged, and may yet. */
export interface WithheldAlert extends Pick<Alert, "id" | "robot_id" | "alert_type"> {
  /** Whether it waits for its robot's backlog. Otherwise it waited for a Silence. */
  readonly isBehind: boolean;
}

export interface NewSilence {
  readonly robot: string;
  readonly type?: string | undefined;
  readonly reason?: string | undefined;
  readonly durationMs: number;
}

/** Resolves the robot's unresolved Alert of the type, unless that was opened after `time`. */
export interface Recovery extends RuleTransition {
  readonly action: "recover";
  /** The robot's clock is known to have gone back, so an earlier `time` is not history. */
  readonly clockWentBack?: boolean | undefined;
}

export type AlertChange = Opening | Recovery;

/** A transition on its way to `/dc/alerts`. */
export interface AlertEvent {
  /** The same for all of a store's events. With `serial`, the Record's id on every attempt. */
  readonly idPrefix: string;
  readonly serial: number;
  readonly time: bigint;
  readonly payload: AlertPayload;
}

export interface AlertFilter {
  readonly status?: AlertStatus | "unresolved" | undefined;
  readonly robot?: string | undefined;
  /** Only those that opened from the first time on, and before the second. */
  readonly opened?: readonly [since: bigint, until: bigint] | undefined;
  /** By default, all. */
  readonly limit?: number | undefined;
  /** With `limit`: how many of the newest to leave out. */
  readonly offset?: number | undefined;
}

/** An Alert as a robot's own store has it. */
export type RemoteAlert = Omit<Alert, "file">;

/** What an operator has done to a robot's Alert, and the robot has not been told yet. */
export interface OwedAction extends Pick<RemoteAlert, "id" | "created_at">, AlertNotes {
  /** The robot whose store has it. */
  readonly sender: string;
  readonly action: "acknowledge" | "resolve";
}

/** How far a robot went between two readings of one hour. Times are milliseconds since 1970. */
export interface Travel {
  readonly robot: string;
  readonly hour_ms: number;
  /** The recording's id prefix, and empty for other input. */
  readonly recording: string;
  readonly from_ms: number;
  until_ms: number;
  distance_m: number;
  moving_s: number;
}

export interface ActivityEvent {
  readonly robot: string;
  /** The same when its Record is read again. */
  readonly id: string;
  readonly time_ms: number;
  /** `intervention`, or a mission's outcome. */
  readonly kind: string;
}

export interface Activity {
  /** At most one for each robot, hour and recording. */
  readonly travel: readonly Travel[];
  readonly events: readonly ActivityEvent[];
}

/** As `Activity`, with each robot's travel summed by day in UTC. `hour_ms` is an hour of that day. */
export interface DailyActivity extends Pick<Activity, "events"> {
  readonly travel: readonly Pick<Travel, "robot" | "hour_ms" | "distance_m" | "moving_s">[];
}

/** An operator's action that cannot be done. Any other error is an outage. */
export class AlertRefusal extends Error {
  override readonly name: string = "AlertRefusal";
  readonly reason: "unknown" | "illegal";

  constructor(reason: AlertRefusal["reason"], message: string) {
    super(message);
    this.reason = reason;
  }
}

/**
 * The robots and their Alerts. Each call is one durable transaction, and calls run in order. A call
 * connects when it has to; one that fails can be repeated.
 */
export interface FleetStore {
  /** Names the store in a message, with no secret. */
  readonly name: string;
  /** With `now`, a stored heartbeat from the future is replaced by any other. */
  heartbeat(beats: readonly Heartbeat[], now?: bigint): Promise<void>;
  /** In order of id. */
  robots(): Promise<Robot[]>;
  /**
   * Applies the changes in order. Returns for each the Alert that it opened or resolved, if any.
   */
  apply(changes: readonly AlertChange[]): Promise<(Alert | undefined)[]>;
  /** Throws an `AlertRefusal`, as does `resolve`. */
  acknowledge(id: number, time: bigint, note?: string): Promise<Alert>;
  resolve(id: number, time: bigint, note?: string): Promise<Alert>;
  /** The Silence starts now, by the store's clock. */
  silence(silence: NewSilence): Promise<Silence>;
  /** Ends a Silence now. Throws an `AlertRefusal`. */
  unsilence(id: number): Promise<Silence>;
  /** The newest first. Without `all`, those that have not ended. */
  silences(all?: boolean): Promise<Silence[]>;
  /** The withheld Alerts that no Silence covers now. */
  withheldAlerts(): Promise<WithheldAlert[]>;
  /** Publishes the openings of these withheld Alerts again, so that they page. */
  pageWithheld(ids: readonly number[]): Promise<void>;
  /** By Alert id: the id prefix of the recording that opened it, where one did. */
  recordingsOf(status?: "unresolved"): Promise<Map<number, string>>;
  /** False when there is no such Alert. */
  linkFile(id: number, file: string): Promise<boolean>;
  alert(id: number): Promise<Alert | undefined>;
  /** Newest first. */
  alerts(filter?: AlertFilter): Promise<Alert[]>;
  /**
   * In order of id: the Alerts with the `watched` ids, and then up to `limit` after `lastId`.
   * `prefix` is that of `eventIdPrefix`.
   */
  alertsSince(
    lastId: number,
    watched: readonly number[],
    limit: number,
  ): Promise<{ prefix: string; alerts: Alert[] }>;
  /**
   * Brings a robot's Alerts into the list, or up to date. One that a Rule here has opened for the
   * same episode is the same Alert, and only the robot or an operator can then resolve it.
   */
  joinAlerts(sender: string, alerts: readonly RemoteAlert[]): Promise<void>;
  owedActions(): Promise<OwedAction[]>;
  /** The robot has been told. */
  settleAction(action: OwedAction): Promise<void>;
  /** Replaces each robot's health, together with a `heartbeat`. */
  saveHealth(reports: readonly Health[], beats: readonly Heartbeat[], now: bigint): Promise<void>;
  health(): Promise<Health[]>;
  /** Saving the same again changes nothing. */
  saveActivity(activity: Activity): Promise<void>;
  activity(sinceMs: number, untilMs: number, robot?: string): Promise<DailyActivity>;
  /** Newest first. */
  latestEvents(robot: string, limit: number): Promise<ActivityEvent[]>;
  /** How many resolved Alerts the store has deleted to stay bounded. */
  expiredAlerts(): Promise<number>;
  /**
   * The oldest events that no other engine holds, and that no earlier call returned. Each call
   * renews this engine's claims, which lapse after 10 s. With nothing to claim it writes nothing.
   */
  claimEvents(limit?: number): Promise<AlertEvent[]>;
  /** The `idPrefix` of this store's events, and of no other's. */
  eventIdPrefix(): Promise<string>;
  /** Deletes events from the outbox, once they are in the log. */
  settleEvents(serials: readonly number[]): Promise<void>;
  /** Lets `claimEvents` return the unsettled events again. */
  releaseEvents(): void;
  /** Ends a call that is waiting for its server. */
  close(): Promise<void>;
}
