import type { Actor } from "xstate";
import { captureMachine } from "../../machines/capture.js";
import {
  type AlertRecord,
  CAPTURES_TOPIC,
  type CaptureReport,
  type CaptureWindow,
  type Truncation,
} from "../../record/capture.js";
import { earliestOf, latestOf } from "../../record/record.js";
import { spawn } from "../spawn.js";
import { type Capturing, spanOf, writeWindow } from "./capture-file.js";
import { GRACE_MS, hasOrigin, nanoseconds, type Span } from "./progress.js";
import { type Changes, type Trigger, triggerKey } from "./trigger-store.js";

export interface WindowOwner extends Capturing {
  /** Resolves when the Records that were moved from memory are in the log. */
  spilled(): Promise<unknown> | undefined;
  /** Whether that trigger's `.part` file is complete. */
  isWritten(id: string): boolean;
  /** The changes that mark a trigger as reported, and remove the oldest reported triggers. */
  retire(trigger: Trigger): Changes;
}

export function windowOf(capture: string, { id, time, start, end }: Trigger): CaptureWindow {
  return { id, capture, time: BigInt(time), start: BigInt(start), end: BigInt(end) };
}

/** Each added Alert rewrites the whole list in the trigger store, so the list is bounded. */
const COVERED_ALERTS_MAX = 256;

/**
 * Triggers share a File up to this far from its first trigger, so a File is never delayed for long.
 */
const SHARED_NS = nanoseconds(30_000);
const SHARED_TIMES_APART_NS = nanoseconds(1000);

function isNear(one: bigint, other: bigint, distance: bigint): boolean {
  return one - other < distance && other - one < distance;
}

const NOTHING = { messages: 0, latched: 0, topics: [], bytes: 0, left_out: 0, displaced: [] };

/** One trigger that has not been reported yet. */
export class OpenWindow {
  trigger: Trigger;
  span: Span;
  /** The window was opened by an earlier run. */
  readonly isResumed: boolean;
  readonly #owner: WindowOwner;
  readonly #actor: Actor<typeof captureMachine>;
  #dueMs: number;
  #timer: unknown;

  /** `leftMs` is the rest of the window, if its Records follow the wall clock. */
  constructor(owner: WindowOwner, trigger: Trigger, leftMs: number, isResumed: boolean) {
    const { runtime, changed } = owner.deps;
    this.trigger = trigger;
    this.span = spanOf(trigger);
    this.isResumed = isResumed;
    this.#owner = owner;
    this.#dueMs = runtime.clock.monotonicMs() + leftMs;
    const input = {
      write: (signal: AbortSignal): Promise<void> => this.#write(signal),
      report: (error: string | undefined): Promise<void> => this.#report(error),
    };
    const name = `${owner.entry.id} ${trigger.serial}`;
    this.#actor = spawn(captureMachine, { name, input }, runtime).actor;
    this.#actor.subscribe(changed);
  }

  get state(): string {
    return this.#actor.getSnapshot().value;
  }

  get isOver(): boolean {
    return this.#actor.getSnapshot().status !== "active";
  }

  /** Closes the window if all its Records have come. Otherwise sets a timer to check again. */
  review(): void {
    if (this.state !== "collecting") return;
    const { clock } = this.#owner.deps.runtime;
    const leftMs = this.#owner.progress.overAtMs(this.span, this.#dueMs) - clock.monotonicMs();
    clock.clearTimeout(this.#timer);
    if (this.trigger.written) this.send("closed");
    else if (leftMs <= 0) this.#close();
    else if (Number.isFinite(leftMs)) this.#timer = clock.setTimeout(() => this.review(), leftMs);
  }

  /** Lists an Alert in the window's Record. Undefined if that is too late, or has been done. */
  cover(alert: AlertRecord): Promise<boolean> | undefined {
    const listing = this.#isFull || this.state === "reporting" ? undefined : this.#listing(alert);
    return listing && this.#amend(listing);
  }

  /** Whether a trigger at that time can still have this window's File. */
  canShare(time: bigint): boolean {
    if (this.state !== "collecting" || this.trigger.written || this.#isFull) return false;
    const { start, end } = this.span;
    return time >= start && time <= end && isNear(time, BigInt(this.trigger.time), SHARED_NS);
  }

  /** Widens the window to contain another trigger's window. Resolves to whether that is on disk. */
  share(other: Trigger): Promise<boolean> {
    const [own, added] = [this.span, spanOf(other)];
    const { time, origins = [], shared_times = [] } = this.trigger;
    const [alert] = other.alert_records ?? [];
    const isNewTime = ![time, ...shared_times].some((known) =>
      isNear(BigInt(known), BigInt(other.time), SHARED_TIMES_APART_NS),
    );
    const isNewOrigin = other.origin !== null && !hasOrigin(own, other.origin);
    this.#truncate(other.truncated ?? []);
    const stored = this.#amend({
      start: String(earliestOf([own.start, added.start])),
      end: String(latestOf([own.end, added.end])),
      ...(isNewTime && { shared_times: [...shared_times, other.time] }),
      ...(isNewOrigin && { origins: [...origins, other.origin] }),
      ...(alert && this.#listing(alert)),
    });
    this.span = spanOf(this.trigger);
    this.#dueMs += Number(this.span.end - own.end) / 1e6;
    return stored;
  }

  send(type: "closed" | "stop"): void {
    this.#owner.deps.runtime.clock.clearTimeout(this.#timer);
    if (!this.isOver) this.#actor.send({ type });
  }

  #close(): void {
    this.#truncate(this.#owner.progress.unfinishedIn(this.span));
    this.send("closed");
  }

  #truncate(causes: readonly Truncation[]): void {
    const truncated = [...new Set([...(this.trigger.truncated ?? []), ...causes])];
    this.trigger = { ...this.trigger, truncated };
  }

  get #isFull(): boolean {
    const { covered_alerts = [], alert_records = [], origins = [] } = this.trigger;
    const count = Math.max(covered_alerts.length, alert_records.length - 1, origins.length - 1);
    return count >= COVERED_ALERTS_MAX;
  }

  /** The change that lists the Alert, unless it is listed. */
  #listing(alert: AlertRecord): Partial<Trigger> | undefined {
    const { cause, covered_alerts: covered = [], alert_records: records = [] } = this.trigger;
    if (records.some(({ record_id }) => record_id === alert.record_id)) return undefined;
    // Alerts of two stores can have one id.
    const isListed = cause?.alert_id === alert.alert_id || covered.includes(alert.alert_id);
    return {
      ...(!isListed && { covered_alerts: [...covered, alert.alert_id] }),
      alert_records: [...records, alert],
    };
  }

  /** Resolves to whether the change is on disk. */
  #amend(change: Partial<Trigger>): Promise<boolean> {
    const { deps, entry } = this.#owner;
    this.trigger = { ...this.trigger, ...change };
    return deps.triggerStore.commit({ [triggerKey(entry.id, this.trigger.id)]: this.trigger });
  }

  async #write(signal: AbortSignal): Promise<void> {
    const owner = this.#owner;
    const { deps, directory } = owner;
    await owner.spilled();
    // A recording's window must be exact. Any other window waits only briefly for a full lane.
    const waitMs = owner.progress.replays.size > 0 ? Number.POSITIVE_INFINITY : GRACE_MS;
    if (!(await deps.stored(this.span, waitMs))) this.#truncate(["backpressure"]);
    await deps.writes.runExclusive(async () => {
      signal.throwIfAborted();
      await directory.prepare(owner.isWritten);
      const written = this.trigger.written ?? (await writeWindow(owner, this.trigger, signal));
      signal.throwIfAborted();
      // Once the File has its name it may be uploaded, so a restart must not write it again.
      if (!(await this.#amend({ written }))) throw new Error("the engine has stopped");
      await directory.place(this.trigger.id);
    });
  }

  #reportOf(error: string | undefined): CaptureReport {
    const { entry, directory } = this.#owner;
    const { id, written, cause = { trigger: "command" }, truncated = [] } = this.trigger;
    const { origins, covered_alerts, alert_records } = this.trigger;
    const head = {
      ...windowOf(entry.id, this.trigger),
      ...cause,
      ...(origins && { origins }),
      ...(covered_alerts && { covered_alerts }),
      ...(alert_records && { alert_records }),
    };
    if (!written || error !== undefined) {
      return { ...head, ...NOTHING, truncated: [...truncated, "no_messages"], error };
    }
    const { times, ...contents } = written;
    const edges = times && { first_time: BigInt(times[0]), last_time: BigInt(times[1]) };
    return { ...head, ...contents, ...edges, local_paths: { mcap: directory.pathOf(id) } };
  }

  #report(error: string | undefined): Promise<void> {
    const { reports, runtime, triggerStore } = this.#owner.deps;
    const { log } = runtime;
    const data = this.#reportOf(error);
    const { capture, id, time, messages, truncated } = data;
    if (error !== undefined) log.error({ capture }, `cannot write the capture ${id}: ${error}`);
    else log.info({ capture }, `captured ${messages} messages in ${data.local_paths?.mcap}`);
    if (truncated.length > 0) {
      log.warn({ capture }, `${id} may lack some of its window: ${truncated.join(", ")}`);
    }
    const record = { topic: CAPTURES_TOPIC, data, time, origin: this.trigger.origin ?? undefined };
    return reports.send(record, triggerStore.asPositions(this.#owner.retire(this.trigger)));
  }
}
