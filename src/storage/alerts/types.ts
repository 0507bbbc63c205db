import type { Alert, AlertPayload, AlertStatus, Robot } from "../../record/alert.js";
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
  /** By default, all. */
  readonly limit?: number | undefined;
}

/** An Alert as a robot's own store has it. */
export type RemoteAlert = Omit<Alert, "file">;

/** What an operator has done to a robot's Alert, and the robot has not been told yet. */
export interface OwedAction extends Pick<RemoteAlert, "id" | "created_at"> {
  /** The robot whose store has it. */
  readonly sender: string;
  readonly action: "acknowledge" | "resolve";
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
  acknowledge(id: number, time: bigint): Promise<Alert>;
  resolve(id: number, time: bigint): Promise<Alert>;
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
