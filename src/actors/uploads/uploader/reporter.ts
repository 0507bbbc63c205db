import { join } from "node:path";
import { packValue } from "../../../formats/msgpack/index.js";
import { forwardDestinationConfig } from "../../../plugins/destinations/forward/config.js";
import { type Delivery, ForwardSession } from "../../../plugins/destinations/forward/session.js";
import { RECORDS_TAG } from "../../../protocols/forward/extension.js";
import { PackedRecords } from "../../../protocols/forward/raw-records.js";
import { connectIn } from "../../../protocols/local/folder-socket.js";
import {
  FILES_TOPIC,
  type FileOutcome,
  type FileStatus,
  type GroupComplete,
} from "../../../record/files.js";
import type { RoutedChannel } from "../../../record/routed.js";
import type { TargetState } from "../../../storage/intents/intent.js";
import { hashOf, type IntendedFile, type Intent } from "../../../storage/intents/intent.js";
import type { Clock } from "../../../support/clock.js";
import { OutageLog } from "../../../support/outage-log.js";
import { retry } from "../../../support/retry.js";
import type { Runtime } from "../../runtime.js";
import { STATUS_SOCKET } from "../plan.js";
import { contentTypeOf } from "./local-file.js";

interface Report {
  /** A repeated report has the same id. */
  readonly id: string;
  readonly origin: string;
  readonly time: bigint;
  readonly data: object;
}

type Shared = "group_name" | "robot_name" | "robot_id" | "updated_at" | "record_id";

export class UploadReports {
  readonly #name: string;
  readonly #intent: Intent;
  readonly #clock: Clock;

  constructor(name: string, intent: Intent, clock: Clock) {
    this.#name = name;
    this.#intent = intent;
    this.#clock = clock;
  }

  ofFile({ path }: IntendedFile, destination: string, state: TargetState): Report {
    const { remote_path, size, cause, error, fingerprint, changed } = state;
    const outcome = state.outcome as FileOutcome;
    const uploaded = fingerprint !== undefined;
    const isGone = outcome === "deleted" || outcome === "missing" || outcome === "shed";
    const on_filesystem = state.kept ?? !isGone;
    const status: Omit<FileStatus, Shared> = {
      kind: "file_status",
      local_path: path,
      remote_path,
      storage_type: destination,
      uploaded,
      on_filesystem,
      deleted: isGone && outcome !== "missing" && !on_filesystem,
      content_type: uploaded ? contentTypeOf(remote_path ?? path) : undefined,
      size,
      changed,
      outcome,
      cause,
      error,
    };
    return this.#report([path, destination, remote_path, outcome, cause, fingerprint], status);
  }

  ofGroup(files: readonly IntendedFile[], states: readonly TargetState[]): Report {
    const status: Omit<GroupComplete, Shared> = {
      kind: "group_complete",
      complete: true,
      file_count: files.length,
      files: files.map(({ label, path }) => ({ key: label, local_path: path })),
    };
    return this.#report(
      states.map(({ fingerprint }) => fingerprint),
      status,
    );
  }

  #report(identity: readonly unknown[], status: object): Report {
    const { about, record } = this.#intent;
    const time = this.#clock.wallNs();
    const own = { ...status, updated_at: Number(time / 1000n) / 1e6, record_id: record.id };
    // The engine's keys come last, so that no custom key can replace one of them.
    const entries = [...about, ...Object.entries(own)];
    const data = Object.fromEntries(
      [...new Map(entries)].filter(([, value]) => value !== undefined),
    );
    const id = hashOf(JSON.stringify([this.#name, identity]), 20);
    return { id, origin: record.origin, time, data };
  }
}

/** The Reporter reconnects when the engine acknowledges nothing for this long. */
const SILENCE_MS = 30_000;

/**
 * An engine starts and stops a moment apart from its Uploader. That gap is not logged as an outage.
 */
const GRACE_MS = 3000;

interface Waiting {
  readonly report: Report;
  acknowledged(): void;
}

/** The Uploader's Forward connection to the engine. It retries while the engine is unavailable. */
export class Reporter {
  readonly #dataDir: string;
  readonly #runtime: Runtime;
  readonly #stopped: AbortSignal;
  readonly #outage: OutageLog;
  readonly #waiting = new Set<Waiting>();
  #session: ForwardSession | undefined;
  #sending: Promise<void> | undefined;

  constructor(dataDir: string, runtime: Runtime, stopped: AbortSignal) {
    this.#dataDir = dataDir;
    this.#runtime = runtime;
    this.#stopped = stopped;
    this.#outage = new OutageLog(runtime.log, runtime.clock, "report to the engine", GRACE_MS);
  }

  /** Resolves when all reports are on the Shipper's disk, and rejects only at a stop. */
  async send(reports: readonly Report[]): Promise<void> {
    if (reports.length === 0) return;
    const stopped = this.#stopped;
    stopped.throwIfAborted();
    const acknowledgements = reports.map(
      (report) => new Promise<void>((acknowledged) => this.#waiting.add({ report, acknowledged })),
    );
    this.#sending ??= this.#keepSending();
    await Promise.all(acknowledgements);
    stopped.throwIfAborted();
  }

  async close(): Promise<void> {
    await this.#sending;
    await this.#session?.close();
  }

  async #keepSending(): Promise<void> {
    const retryOptions = {
      outage: this.#outage,
      clock: this.#runtime.clock,
      signal: this.#stopped,
    };
    while (this.#waiting.size > 0 && !this.#stopped.aborted) {
      await retry(() => this.#sendWaiting(), retryOptions).catch(() => undefined);
    }
    // Reports are left only after a stop. Their senders wake up and throw.
    for (const { acknowledged } of this.#waiting) acknowledged();
    this.#sending = undefined;
  }

  async #sendWaiting(): Promise<void> {
    try {
      const session = await this.#connected();
      const batch = { signal: this.#stopped, sent: (): void => undefined };
      await session.deliver(this.#frames(session), batch, SILENCE_MS);
    } catch (error) {
      await this.#session?.close();
      this.#session = undefined;
      throw error;
    }
  }

  async #connected(): Promise<ForwardSession> {
    if (this.#session) return this.#session;
    const name = join(this.#dataDir, STATUS_SOCKET);
    const given = { name, socket: await connectIn(this.#dataDir, STATUS_SOCKET) };
    const config = forwardDestinationConfig.parse({ window: 256 });
    this.#session = new ForwardSession(config, this.#runtime.clock, { given });
    await this.#session.open(true, this.#stopped);
    return this.#session;
  }

  /** Each report is a hop of its own, named by its id, so the engine drops a repeated report. */
  *#frames(session: ForwardSession): Generator<Delivery> {
    for (const waiting of [...this.#waiting]) {
      const { id, origin, time, data } = waiting.report;
      const channel: RoutedChannel = {
        topic: FILES_TOPIC,
        encoding: "msgpack",
        origin,
        idPrefix: id,
        lane: "",
        routes: [],
      };
      const record = { channel, time, serial: 0, payload: packValue(data) };
      const { bytes } = session.bodies.write(
        new PackedRecords([record]),
        0,
        Number.POSITIVE_INFINITY,
      );
      const acknowledged = (): void => {
        this.#waiting.delete(waiting);
        waiting.acknowledged();
      };
      yield { tag: RECORDS_TAG, entries: bytes, dc: { hop: id, first: 0 }, acknowledged };
    }
  }
}
