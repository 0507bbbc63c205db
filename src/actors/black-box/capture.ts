import { createHash } from "node:crypto";
import type { CaptureEntry } from "../../config/captures.js";
import { TIME_MAX } from "../../formats/recordings/recording.js";
import type { AlertRecord, TriggeredCapture, Truncation } from "../../record/capture.js";
import { isLogged, type RoutedRecord } from "../../record/routed.js";
import { CaptureDirectory, captureId } from "./capture-directory.js";
import { spanOf } from "./capture-file.js";
import type { BlackBoxDeps } from "./deps.js";
import { hasOrigin, nanoseconds, Progress } from "./progress.js";
import { isWithin, Ring } from "./retention.js";
import { type Changes, type Trigger, triggerKey } from "./trigger-store.js";
import { anyOf, type Firing, Triggers } from "./triggers.js";
import { OpenWindow, type WindowOwner } from "./window.js";

/** Each File costs a pass over the log, so robots share windows once this many windows wait. */
const OWN_WINDOWS_MAX = 64;

/** This many reported triggers are remembered, for the cooldown and to recognise repeats. */
const REMEMBERED_MAX = 64;

interface Triggering {
  /**
   * The new trigger, the trigger whose window is shared, or the trigger that blocks the new one.
   */
  readonly trigger: Trigger;
  readonly ignored?: TriggeredCapture["ignored"];
  /** Resolves to whether the trigger is on disk. */
  readonly armed?: Promise<boolean>;
}

function clamped(value: bigint, least: bigint, most: bigint): bigint {
  return value < least ? least : value > most ? most : value;
}

/** One entry of `captures`: it keeps its topics, and opens a window for each trigger. */
export class Capture implements WindowOwner {
  /** How many windows may be unreported. A trigger that needs another is ignored, as `overflow`. */
  static readonly windowsMax: number = 1024;

  readonly entry: CaptureEntry;
  readonly deps: BlackBoxDeps;
  readonly progress: Progress;
  readonly directory: CaptureDirectory;
  readonly triggers: Triggers;
  readonly ring: Ring | undefined;
  readonly keeps: (topic: string) => boolean;
  readonly isLatched: (topic: string) => boolean;
  #windows: OpenWindow[] = [];
  /** Oldest first. A trigger that has been reported has no `cause`. */
  #known: Trigger[];

  constructor(entry: CaptureEntry, deps: BlackBoxDeps) {
    this.entry = entry;
    this.deps = deps;
    this.progress = new Progress(deps.runtime.clock, entry.before, entry.alerts.length > 0);
    this.directory = new CaptureDirectory(entry, deps);
    this.triggers = new Triggers(entry, deps);
    const dropped = (record: RoutedRecord): void => this.progress.noteDropped(record);
    this.ring = entry.keep === "memory" ? new Ring(deps, entry.memory_size, dropped) : undefined;
    this.keeps = anyOf(entry.topics);
    this.isLatched = anyOf(entry.latched);
    this.#known = [...deps.triggerStore.entries]
      .flatMap(([key, value]) => (key.startsWith(triggerKey(entry.id)) ? [value as Trigger] : []))
      .sort((left, right) => left.serial - right.serial);
  }

  get windows(): readonly OpenWindow[] {
    if (this.#windows.length > 0) this.#windows = this.#windows.filter(({ isOver }) => !isOver);
    return this.#windows;
  }

  /**
   * Reopens the windows of an earlier run. Only a recording continues exactly where that run ended.
   */
  resume(): void {
    const isExact = this.progress.replays.size > 0 && !this.ring;
    const own = new Set(this.windows.map(({ trigger }) => trigger.id));
    for (const trigger of this.#known.filter(({ id, cause }) => cause && !own.has(id))) {
      const truncated: Truncation[] = [...(trigger.truncated ?? [])];
      if (!isExact && !truncated.includes("restart")) truncated.push("restart");
      this.#windows.push(new OpenWindow(this, { ...trigger, truncated }, this.entry.after, true));
    }
  }

  /** Keeps the Records of the capture's topics, and returns whether there were any. */
  keep(source: string, records: readonly RoutedRecord[], nowMs: number): boolean {
    const open = this.windows.flatMap(({ state, span }) => (state === "collecting" ? [span] : []));
    let hasKept = false;
    for (const record of records) {
      if (!this.keeps(record.channel.topic)) continue;
      hasKept = true;
      const stream = this.progress.note(source, record, this.deps.pin.enter(), nowMs);
      if (!this.ring || isLogged(record.channel)) continue;
      if (open.some((span) => isWithin(span, record))) this.ring.spill(record);
      else this.ring.push(record, stream, nowMs);
    }
    return hasKept;
  }

  /** A live trigger during a replay, such as a button, gets the current time of the replay. */
  fire({ key, origin: robot, time, ...why }: Firing): Triggering {
    const origin = this.progress.originFor(robot, this.deps.config.origin);
    const present = this.progress.isLive(time) ? this.progress.recordedNow(origin) : undefined;
    return this.open({ key: `${key} ${robot}`, time: present ?? time, ...why }, origin);
  }

  open(
    { key: text, time, cause, alert }: Omit<Firing, "origin">,
    origin: string | null,
  ): Triggering {
    const { entry, deps } = this;
    const key = createHash("sha256").update(text).digest("hex").slice(0, 16);
    const repeated = this.#known.find((trigger) => trigger.key === key);
    if (repeated) return { trigger: repeated };
    const blocking = this.#inCooldownOf(time, origin);
    if (blocking) {
      deps.triggerStore.note({}, { filtered: { cooldown: 1 } });
      const armed = alert && this.#cover(alert, time, origin);
      return { trigger: blocking, ignored: "cooldown", armed };
    }
    const serial = (this.#known.at(-1)?.serial ?? 0) + 1;
    const id = captureId(entry.id, serial, time, key);
    const start = clamped(time - nanoseconds(entry.before), -TIME_MAX, time);
    const end = clamped(time + nanoseconds(entry.after), time, TIME_MAX);
    const times = { time: String(time), start: String(start), end: String(end) };
    const truncated = this.#lostFromMemory(origin, start);
    const why = { cause, alert_records: alert && [alert] };
    const trigger: Trigger = { version: 1, id, serial, key, origin, ...times, ...why, truncated };
    const isBusy = this.windows.length >= OWN_WINDOWS_MAX;
    const shared = this.#shareable(time, origin, isBusy);
    if (shared) return this.#share(shared, trigger);
    const last = this.windows[Capture.windowsMax - 1];
    if (last) {
      const message = `a trigger is ignored: ${Capture.windowsMax} windows are waiting`;
      deps.triggerStore.note({}, { overflow: 1 });
      deps.losses.warn({ capture: entry.id }, message);
      const armed = alert && this.#cover(alert, time, origin);
      return { trigger: last.trigger, ignored: "busy", armed };
    }
    const isPooled = isBusy && origin !== null;
    return this.#begin(isPooled ? { ...trigger, origin: null, origins: [origin] } : trigger);
  }

  /**
   * Releases the Records that no window can need, and returns the oldest epoch that is still
   * needed.
   */
  release(nowMs: number): number {
    const { progress, windows } = this;
    this.ring?.trimStale((stream, kept) => progress.isStale(stream, kept, nowMs));
    const spans = windows.map(({ span }) => span);
    const oldest = progress.release(spans, nowMs);
    // A resumed window needs what an earlier run pinned, and a window being written reads from the
    // pin.
    return windows.some(({ isResumed, state }) => isResumed || state === "writing") ? 0 : oldest;
  }

  spilled(): Promise<unknown> | undefined {
    return this.ring?.spilled;
  }

  isWritten = (id: string): boolean =>
    this.#windows.some(({ trigger }) => trigger.id === id && trigger.written !== undefined);

  retire({ id, version, serial, key, origin, origins, time, start, end }: Trigger): Changes {
    const rest = { id, version, serial, key, origin, origins, time, start, end };
    const known = this.#known.map((trigger) => (trigger.id === rest.id ? rest : trigger));
    const reported = known.filter((trigger: Trigger) => !trigger.cause);
    const forgotten = reported.slice(0, -REMEMBERED_MAX);
    this.#known = known.filter((trigger) => !forgotten.includes(trigger));
    const keyOf = (trigger: Trigger): string => triggerKey(this.entry.id, trigger.id);
    const removals = Object.fromEntries(forgotten.map((trigger) => [keyOf(trigger), null]));
    return { [keyOf(rest)]: rest, ...removals };
  }

  /** Lists an ignored Alert in the Record of a window that contains the Alert's time. */
  #cover(alert: AlertRecord, time: bigint, origin: string | null): Triggering["armed"] {
    const covering = this.windows.findLast(
      ({ span }) => hasOrigin(span, origin) && time >= span.start && time <= span.end,
    );
    return covering?.cover(alert);
  }

  #begin(trigger: Trigger): Triggering {
    const { entry, deps } = this;
    const [time, end] = [BigInt(trigger.time), BigInt(trigger.end)];
    this.#known.push(trigger);
    const now = this.progress.recordedNow(trigger.origin) ?? deps.runtime.clock.wallNs();
    const leftMs = Number(clamped(end - now, 0n, end - time)) / 1e6;
    const window = new OpenWindow(this, trigger, leftMs, false);
    this.#windows.push(window);
    const armed = deps.triggerStore.commit({ [triggerKey(entry.id, trigger.id)]: trigger });
    this.ring?.take(window.span);
    return { trigger, armed };
  }

  #shareable(time: bigint, origin: string | null, isBusy: boolean): OpenWindow | undefined {
    if (this.entry.cooldown !== undefined && !isBusy) return undefined;
    const open = this.windows.filter((window) => window.canShare(time));
    const own = open.findLast(({ span }) => hasOrigin(span, origin));
    return own ?? open.findLast(({ span }) => isBusy && origin !== null && span.origins);
  }

  #share(window: OpenWindow, other: Trigger): Triggering {
    this.deps.triggerStore.note({}, { filtered: { shared: 1 } });
    const armed = window.share(other);
    const { trigger } = window;
    this.#known = this.#known.map((known) => (known.id === trigger.id ? trigger : known));
    this.ring?.take(window.span);
    return { trigger, armed };
  }

  #inCooldownOf(time: bigint, origin: string | null): Trigger | undefined {
    const cooldownNs = nanoseconds(this.entry.cooldown ?? 0);
    return this.#known.findLast((trigger) => {
      const apartNs = time - BigInt(trigger.time);
      if (apartNs >= cooldownNs || apartNs <= -cooldownNs) return false;
      return origin === null || hasOrigin(spanOf(trigger), origin);
    });
  }

  #lostFromMemory(origin: string | null, start: bigint): Truncation[] {
    const streams = this.ring ? this.progress.streamsOf(origin) : [];
    const reaches = (time: bigint | undefined): boolean => time !== undefined && time >= start;
    return [
      ...(streams.some(({ overflowed }) => reaches(overflowed)) ? (["memory_size"] as const) : []),
      ...(streams.some(({ released }) => reaches(released)) ? (["evicted"] as const) : []),
    ];
  }
}
