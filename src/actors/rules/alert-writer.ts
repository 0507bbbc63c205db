import { basename, dirname } from "node:path";
import { type Observable, Subject } from "rxjs";
import { RecordView } from "../../formats/record-view.js";
import { CAPTURES_FOLDER, CAPTURES_SOURCE, type CaptureReport } from "../../record/capture.js";
import { FETCHES_FOLDER } from "../../record/fetch.js";
import { type FileStatus, UPLOADER_SOURCE } from "../../record/files.js";
import type { RoutedRecord } from "../../record/routed.js";
import type { AlertChange, FleetStore } from "../../storage/alerts/types.js";
import { within, withTimeout } from "../../support/deadline.js";
import { ConfigError } from "../../support/errors.js";
import { Mutex } from "../../support/mutex.js";
import { OutageLog } from "../../support/outage-log.js";
import { retry } from "../../support/retry.js";
import type { Runtime } from "../runtime.js";

/** Bounds a transaction, because it blocks the process or holds a lock while it runs. */
const CHANGES_PER_CALL_MAX = 1000;

/** Live input cannot wait, so it waits for a slow store only this long, and only once. */
const LIVE_WAIT_MS = 1000;

/** With this many transitions queued, live input waits too, and its Source counts any loss. */
const PENDING_MAX = 100_000;

/** Writes the Rules' transitions to the store in order, and retries through any outage. */
export class AlertWriter {
  readonly store: FleetStore;
  /** How many transitions have been queued. */
  count = 0;
  readonly #stored = new Subject<void>();
  /** Emits when transitions have reached the store, and so its outbox. */
  readonly stored: Observable<void> = this.#stored;
  readonly #runtime: Runtime;
  readonly #deadline: AbortSignal;
  readonly #outage: OutageLog;
  readonly #mutex = new Mutex();
  readonly #pending: AlertChange[] = [];
  /** A call that live input has stopped waiting for. */
  #overdue: Promise<unknown> | undefined;

  constructor(store: FleetStore, runtime: Runtime, deadline: AbortSignal) {
    this.store = store;
    this.#runtime = runtime;
    this.#deadline = deadline;
    this.#outage = new OutageLog(runtime.log, runtime.clock, `keep Alerts in ${store.name}`);
  }

  get isBehind(): boolean {
    return this.#pending.length > 0;
  }

  /** Returns the transition's number. The numbers grow. */
  queue(change: AlertChange): number {
    this.#pending.push(change);
    return ++this.count;
  }

  /** Resolves when every queued transition is in the store. After a rejection they stay queued. */
  flush(signal: AbortSignal = this.#deadline): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      while (this.#pending.length > 0) {
        const changes = this.#pending.slice(0, CHANGES_PER_CALL_MAX);
        await this.retry((store) => store.apply(changes), signal);
        this.#pending.splice(0, changes.length);
        this.#stored.next();
      }
    });
  }

  /**
   * For live input: makes the call and waits briefly. Does nothing while an earlier call is
   * overdue.
   */
  async waitBriefly(call: () => Promise<void>): Promise<void> {
    if (this.#pending.length >= PENDING_MAX) return call();
    if (this.#overdue) return;
    const work = call().then(() => true);
    if (await withTimeout(this.#runtime.clock, LIVE_WAIT_MS, () => work)) return;
    this.#overdue = Promise.allSettled([work]).then(() => {
      this.#overdue = undefined;
    });
  }

  /** Repeats the call until it works. Once the signal has aborted, a failure is final. */
  retry<Value>(
    call: (store: FleetStore) => Promise<Value>,
    signal: AbortSignal = this.#deadline,
  ): Promise<Value> {
    return retry(() => this.#byDeadline(call(this.store)), {
      outage: this.#outage,
      clock: this.#runtime.clock,
      signal,
      isFinal: (error) => this.#deadline.aborted || error instanceof ConfigError,
    });
  }

  async #byDeadline<Value>(work: Promise<Value>): Promise<Value> {
    // The answer is wrapped, because `within` gives undefined at the deadline and so can the store.
    const answering = work.then((value) => ({ value }));
    const answer = await within(this.#deadline, answering);
    if (!answer) throw new Error("the engine stopped before it answered");
    return answer.value;
  }
}

/** An upload can finish after a restart, so its Alert is searched among this many of the newest. */
const ALERTS_SEARCHED_MAX = 10_000;

type FileLink = (store: FleetStore) => Promise<unknown>;

/** Leaves out forwarded Alerts: their ids are from another store, and mean other Alerts here. */
function ownAlertsOf(report: CaptureReport, idPrefix: string): number[] {
  const { alert_id, covered_alerts = [], alert_records = [] } = report;
  const isOwn = (id: unknown): boolean =>
    alert_records.some(
      (record) => record.alert_id === id && record.record_id.startsWith(`${idPrefix}-`),
    );
  return [alert_id, ...covered_alerts].filter(isOwn).map(Number).filter(Number.isSafeInteger);
}

function ofCapture(report: CaptureReport): FileLink[] {
  const { alert_id, covered_alerts, local_paths } = report;
  if (!local_paths || (alert_id === undefined && !covered_alerts)) return [];
  const link: FileLink = async (store) => {
    const ids = ownAlertsOf(report, await store.eventIdPrefix());
    for (const id of ids) await store.linkFile(id, local_paths.mcap);
  };
  return [link];
}

function ofUpload({ outcome, local_path, remote_path }: FileStatus): FileLink[] {
  if (outcome !== "uploaded" || remote_path === undefined) return [];
  const folder = dirname(local_path);
  if (basename(dirname(folder)) !== CAPTURES_FOLDER && basename(folder) !== FETCHES_FOLDER)
    return [];
  const link: FileLink = async (store) => {
    for (const { id, file } of await store.alerts({ limit: ALERTS_SEARCHED_MAX })) {
      if (file === local_path) await store.linkFile(id, remote_path);
    }
  };
  return [link];
}

/** Only the engine's own Sources count: a forwarded report names an Alert of another store. */
export function isAboutFiles(source: string): boolean {
  return source === CAPTURES_SOURCE || source === UPLOADER_SOURCE;
}

/** Gives an Alert the File of the capture that covers it: first the path, and later the URL. */
export async function linkFiles(
  source: string,
  records: readonly RoutedRecord[],
  writer: AlertWriter,
): Promise<void> {
  const links = records.flatMap((record) => {
    const { data } = new RecordView(record);
    if (source === CAPTURES_SOURCE) return ofCapture(data as CaptureReport);
    return ofUpload(data as FileStatus);
  });
  for (const link of links) await writer.retry(link);
}
