/**
 * The black box's own Source. Its positions store the triggers, and its Records report the
 * captures. So a capture's Record and the end of its trigger are one commit, and no crash can
 * repeat either.
 */

import type { NewRecord, Source, SourceBatch } from "../../plugins/api/source.js";
import {
  CAPTURES_SOURCE,
  type CaptureCause,
  type CaptureReport,
  type Truncation,
} from "../../record/capture.js";
import { addCounts, NO_COUNTS, type SourceCounts } from "../../record/ledger.js";
import type { JsonValue } from "../../record/record.js";
import { applyChanges } from "../../record/routed.js";
import { Notifier } from "../../support/notifier.js";
import type { ShipperPort } from "../shipper/port.js";
import type { Contents } from "./extract.js";

/** The contents of a File that is complete on disk. */
export interface Written extends Omit<Contents, "first_time" | "last_time"> {
  readonly times?: readonly [string, string];
  readonly truncated: readonly Truncation[];
  readonly left_out: number;
  readonly displaced: readonly string[];
}

/** Times are in decimal nanoseconds. */
export interface Trigger {
  readonly version: 1;
  readonly id: string;
  /** Counts the capture's triggers, since a robot's clock does not order them. */
  readonly serial: number;
  /** A repeat of the causing Record gives the same key. */
  readonly key: string;
  /** Null is every robot. */
  readonly origin: string | null;
  /** With a null `origin`: only these robots, which share the window. */
  readonly origins?: readonly string[];
  readonly time: string;
  /** The times of the other triggers that share the window, at least a second apart. */
  readonly shared_times?: readonly string[];
  readonly start: string;
  readonly end: string;
  /** Absent once the trigger has been reported. */
  readonly cause?: CaptureCause;
  readonly covered_alerts?: CaptureReport["covered_alerts"];
  readonly alert_records?: CaptureReport["alert_records"];
  readonly truncated?: readonly Truncation[];
  readonly written?: Written;
}

/** Where a Condition last changed: the Record's id in two parts, and the new result. */
export type Edge = readonly [idPrefix: string, serial: number, holds: boolean];

/** Ranges of triggers' serials, in order, with both ends included. */
export type Serials = readonly (readonly [number, number])[];

export type Changes = Readonly<Record<string, Trigger | Edge | Serials | null>>;

export function uploadedKey(capture: string): string {
  return `${capture}/uploaded`;
}

export function triggerKey(capture: string, id: string = ""): string {
  return `${capture}/trigger/${id}`;
}

export function edgeKey(capture: string, condition: string, topic: string, origin: string): string {
  return `${capture}/edge/${JSON.stringify([condition, topic, origin])}`;
}

export class TriggerStore {
  /** Includes the changes that are not on disk yet. */
  readonly entries: Map<string, unknown>;
  readonly #shipper: ShipperPort;
  #changes: Changes = {};
  #counts: SourceCounts | undefined;
  #lastStored: Promise<boolean> | undefined;

  constructor(shipper: ShipperPort, positions: Record<string, JsonValue>) {
    this.#shipper = shipper;
    this.entries = new Map(Object.entries(positions));
  }

  /** Applies changes that a batch is about to carry, and returns them as positions. */
  asPositions(changes: Changes): Record<string, JsonValue> {
    const positions = JSON.parse(JSON.stringify(changes));
    applyChanges(this.entries, positions);
    return positions;
  }

  /** The changes go to disk with the next `flush`. */
  note(changes: Changes, counts: Partial<SourceCounts> = {}): void {
    this.#changes = Object.assign(this.#changes, changes);
    this.#counts = addCounts(this.#counts ?? NO_COUNTS, counts);
  }

  /** Resolves to whether all changes are on disk, which is false only while the engine stops. */
  flush(): Promise<boolean> | undefined {
    const counts = this.#counts;
    if (!counts) return this.#lastStored;
    const positions = this.asPositions(this.#changes);
    [this.#changes, this.#counts] = [{}, undefined];
    const names = { source: CAPTURES_SOURCE, stream: `${CAPTURES_SOURCE}/journal` };
    const content = { records: [], parked: [], counts, positions, bytes: 0 };
    this.#lastStored = this.#shipper.append({ ...names, ...content, repeatable: false });
    return this.#lastStored;
  }

  /** Like `note` and `flush`, but the Shipper commits at once. */
  async commit(changes: Changes): Promise<boolean> {
    this.note(changes);
    const stored = this.flush();
    this.#shipper.flush();
    return (await stored) === true;
  }
}

/** The Records that wait to be appended: at most one for each open window. */
export class CaptureReports {
  readonly #waiting = new Set<SourceBatch>();
  readonly #arrived = new Notifier();

  /** Resolves when the Record and the positions are on disk. */
  send(record: NewRecord, positions: SourceBatch["positions"]): Promise<void> {
    return new Promise((resolve) => {
      const acknowledge = (): void => {
        this.#waiting.delete(batch);
        resolve();
      };
      const batch = { records: [record], positions, acknowledge };
      this.#waiting.add(batch);
      this.#arrived.notify();
    });
  }

  /** The next start resumes the windows, which then send their Records again. */
  clear(): void {
    this.#waiting.clear();
  }

  /** `written` resolves when no File is being written, which a stop waits for. */
  source(written: () => Promise<void> | undefined): Source {
    const [waiting, arrived] = [this.#waiting, this.#arrived];
    return {
      live: true,
      // With `connect`, the Source is read again after a failure, such as a failure to queue an
      // intent.
      connect: () => undefined,
      async *read(signal: AbortSignal): AsyncGenerator<SourceBatch> {
        const sent = new WeakSet<SourceBatch>();
        const unsent = (): SourceBatch[] => [...waiting].filter((batch) => !sent.has(batch));
        for (let isLast = false; !isLast; ) {
          await arrived.until(() => unsent().length > 0, signal);
          isLast = signal.aborted;
          if (isLast) await written();
          for (const batch of unsent()) {
            sent.add(batch);
            yield batch;
          }
        }
      },
    };
  }
}
