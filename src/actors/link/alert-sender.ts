/**
 * On a robot: sends the server each Alert that is new or has changed, and applies what the server's
 * operators do. It works on the SQLite fleet store as a command does, so it needs no Bridge.
 */
import { dirname, join } from "node:path";
import { z } from "zod";
import { droppedFields, isExcluded } from "../../config/inputs.js";
import { SQLITE_FILE_NAME } from "../../plugins/destinations/sqlite/file-name.js";
import { ALERT_STATUSES, ALERTS_TOPIC, type Alert } from "../../record/alert.js";
import { HEALTH_LIST_MAX } from "../../record/health.js";
import { readStoreAddress } from "../../storage/alerts/store.js";
import { AlertRefusal, type FleetStore, type RemoteAlert } from "../../storage/alerts/types.js";
import { makeDirDurably, readIfPresent, replaceDurably } from "../../storage/disk.js";
import { sleep } from "../../support/clock.js";
import { withTimeout } from "../../support/deadline.js";
import { Mutex } from "../../support/mutex.js";
import { OutageLog } from "../../support/outage-log.js";
import type { AnsweredBy, ArgsOf, Ask } from "../requests.js";
import { JOINED_ALERTS_MAX } from "./messages.js";
import { UPLINKS_FOLDER, type UplinkDeps } from "./uplink-deps.js";

const POLL_MS = 500;

/** A file's time is coarse, so the store is read after this many polls even if it seems unchanged. */
const POLLS_PER_READ = 8;

/** A server whose store is slow must not hold up the Records. */
const HEAD_START_MS = 2000;

/** What the server has confirmed. */
const cursorSchema = z.object({
  /** The prefix of the store's events. Another store numbers its Alerts anew. */
  store: z.string(),
  lastId: z.int(),
  unresolved: z.array(z.tuple([z.int(), z.enum(ALERT_STATUSES)])),
});

type AlertCursor = z.output<typeof cursorSchema>;

/** One session with the server. */
export class AlertSender {
  readonly #deps: UplinkDeps;
  readonly #ask: Ask<AnsweredBy<"server">>;
  readonly #ended: AbortSignal;
  readonly #path: string;
  readonly #outage: OutageLog;
  readonly #mutex = new Mutex();
  #cursor: AlertCursor | undefined;
  /** The server may be another than last time, so it is first sent every unresolved Alert. */
  #isNewSession = true;
  #isRefused = false;
  /** The times of the store's files when it was last read. */
  #seen: string | undefined;
  #sending: Promise<unknown> | undefined;

  constructor(deps: UplinkDeps, ask: Ask<AnsweredBy<"server">>, ended: AbortSignal) {
    const { folder, state, runtime } = deps;
    this.#deps = deps;
    this.#ask = ask;
    this.#ended = ended;
    this.#path = join(folder.dir, UPLINKS_FOLDER, state.key, "alerts.json");
    this.#outage = new OutageLog(runtime.log, runtime.clock, "send Alerts to the server");
  }

  async run(): Promise<void> {
    for (let polls = 0; !this.#ended.aborted && !this.#isRefused; polls++) {
      if (polls % POLLS_PER_READ === 0) this.#seen = undefined;
      await this.#sendIfChanged();
      await sleep(this.#deps.runtime.clock, POLL_MS, this.#ended);
    }
  }

  /** Waits briefly for the Alerts so far, so that no Rule of the server's judges their Records first. */
  async goFirst(): Promise<void> {
    if (this.#isRefused || this.#outage.cause !== undefined) return;
    const sending = this.#sendIfChanged();
    if (sending) await withTimeout(this.#deps.runtime.clock, HEAD_START_MS, () => sending);
  }

  /** Resolves to the store's prefix once the server has every change so far. It never rejects. */
  send(): Promise<string | undefined> {
    return this.#mutex.runExclusive(async () => {
      try {
        const prefix = this.#isRefused
          ? undefined
          : await this.#visit((store) => this.#send(store));
        this.#outage.worked();
        return prefix;
      } catch (error) {
        if (!this.#ended.aborted) this.#outage.failed(error);
        return undefined;
      }
    });
  }

  /** Undefined where the Alerts are in PostgreSQL, or the uplink excludes them. */
  async unresolved(): Promise<Alert[] | undefined> {
    const { runtime, entry, folder } = this.#deps;
    if (isExcluded(entry, ALERTS_TOPIC)) return undefined;
    if ((await readStoreAddress(runtime.disk, folder.dir)).postgres) return undefined;
    const filter = { status: "unresolved", limit: HEALTH_LIST_MAX } as const;
    return (await this.#visit((store) => store.alerts(filter))) ?? [];
  }

  /** An Alert that is gone, or past that state already, is left as it is. */
  async apply({ id, created_at, action, ...notes }: ArgsOf<"changeAlert">): Promise<void> {
    await this.#visit(async (store) => {
      if ((await store.alert(id))?.created_at !== created_at) return;
      // After an outage only the last action is sent, and the one before it may have had a note.
      const actions = new Set([notes.acknowledged_note ? "acknowledge" : action, action]);
      for (const each of actions) {
        const now = this.#deps.runtime.clock.wallNs();
        await store[each](id, now, notes[`${each}d_note`]).catch((error) => {
          if (!(error instanceof AlertRefusal)) throw error;
        });
      }
    });
  }

  #sendIfChanged(): Promise<unknown> | undefined {
    const { runtime, folder } = this.#deps;
    const path = join(folder.dir, SQLITE_FILE_NAME);
    const times = [path, `${path}-wal`].map((file) => runtime.disk.stat(file)?.mtimeNs).join();
    if (this.#sending || times === this.#seen) return this.#sending;
    this.#seen = times;
    this.#sending = this.send().finally(() => {
      this.#sending = undefined;
    });
    return this.#sending;
  }

  async #visit<Value>(work: (store: FleetStore) => Promise<Value>): Promise<Value | undefined> {
    const { disk, clock } = this.#deps.runtime;
    const dataDir = this.#deps.folder.dir;
    if (isExcluded(this.#deps.entry, ALERTS_TOPIC)) return undefined;
    if (!disk.stat(join(dataDir, SQLITE_FILE_NAME))) return undefined;
    if ((await readStoreAddress(disk, dataDir)).postgres) return undefined;
    const { openFleetStore } = await import("../../plugins/fleet-store.js");
    const store = await openFleetStore({ dataDir, clock, visitor: true });
    return work(store).finally(() => store.close());
  }

  async #send(store: FleetStore): Promise<string | undefined> {
    this.#cursor ??= await this.#load();
    for (;;) {
      const cursor: AlertCursor = this.#cursor;
      const known = new Map(cursor.unresolved);
      const since = await store.alertsSince(cursor.lastId, [...known.keys()], JOINED_ALERTS_MAX);
      if (since.prefix !== cursor.store) {
        // A store that has no Alert yet may have no tables either, and so no lasting prefix.
        if (cursor.lastId === 0 && since.alerts.length === 0) return undefined;
        this.#cursor = { store: since.prefix, lastId: 0, unresolved: [] };
        continue;
      }
      const changed = since.alerts.filter(
        ({ id, status }) => this.#isNewSession || known.get(id) !== status,
      );
      if (changed.length === 0 && !this.#isNewSession) return cursor.store;
      // Even with nothing to send, a new session asks whether this server takes Alerts.
      for (let at = 0; at < Math.max(changed.length, 1); at += JOINED_ALERTS_MAX) {
        const alerts = changed
          .slice(at, at + JOINED_ALERTS_MAX)
          .map((alert) => this.#remoteOf(alert));
        this.#isRefused = !(await this.#ask("joinAlerts", { alerts }));
        if (this.#isRefused) return undefined;
      }
      this.#isNewSession = false;
      await this.#save({
        store: cursor.store,
        lastId: Math.max(cursor.lastId, since.alerts.at(-1)?.id ?? 0),
        unresolved: since.alerts.flatMap(({ id, status }) =>
          status === "resolved" ? [] : [[id, status] as [number, Alert["status"]]],
        ),
      });
    }
  }

  /** A File's path means nothing on the server, and what the uplink drops must not get there. */
  #remoteOf({ file: _, ...whole }: Alert): RemoteAlert {
    const dropped = droppedFields(this.#deps.entry, ALERTS_TOPIC);
    const { acknowledged_note, resolved_note, ...withoutNotes } = whole;
    const alert = dropped.includes("note") ? withoutNotes : whole;
    const hidden = ["pos_x", "pos_y", "message"].filter((field) => dropped.includes(field));
    return { ...alert, ...Object.fromEntries(hidden.map((field) => [field, null])) };
  }

  /** Without the file every Alert is sent again, which changes nothing on the server. */
  async #load(): Promise<AlertCursor> {
    try {
      const text = await readIfPresent(this.#deps.runtime.disk, this.#path);
      return cursorSchema.parse(JSON.parse(String(text)));
    } catch {
      return { store: "", lastId: 0, unresolved: [] };
    }
  }

  async #save(cursor: AlertCursor): Promise<void> {
    const { disk } = this.#deps.runtime;
    this.#cursor = cursor;
    // A full disk must not keep an Alert from the server.
    await makeDirDurably(disk, dirname(this.#path))
      .then(() => replaceDurably(disk, this.#path, JSON.stringify(cursor)))
      .catch(() => undefined);
  }
}
