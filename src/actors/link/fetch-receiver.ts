/** On a server: takes each fetch from its request to its file. */

import { setMaxListeners } from "node:events";
import { copyFile } from "node:fs/promises";
import { dirname } from "node:path";
import type { IngestSettings } from "../../config/ingest.js";
import type { Config } from "../../config/model.js";
import { packValue } from "../../formats/msgpack/index.js";
import type { RobotPeer } from "../../plugins/api/link.js";
import { isoTime, nanosOf } from "../../record/alert.js";
import { FETCHES_TOPIC, type Fetch } from "../../record/fetch.js";
import { makeDirDurably, withFile } from "../../storage/disk.js";
import { FetchStore, type NewFetch, type StoredFetch } from "../../storage/fetches.js";
import { fileBytes } from "../../storage/sqlite.js";
import { TokenStore } from "../../storage/tokens.js";
import { sleep } from "../../support/clock.js";
import { messageOf } from "../../support/errors.js";
import { OutageLog } from "../../support/outage-log.js";
import { askingPeer } from "../requests.js";
import type { Runtime } from "../runtime.js";
import { FetchRetention } from "./fetch-retention.js";
import { transferFile } from "./fetch-transfer.js";
import type { LinkSource } from "./link-source.js";
import type { LinkedRobots } from "./linked-robots.js";

/** After a failure that may pass, such as a full disk. */
const RETRY_MS = 5000;

/** A file that arrives wrong this often is wrong on the robot's disk. */
const MISMATCHES_MAX = 3;

interface ReceiverDeps {
  readonly config: Config;
  readonly runtime: Runtime;
  readonly robots: LinkedRobots;
  readonly source: LinkSource | undefined;
  /** Gives an Alert its File. */
  linkFile(alertId: number, path: string): Promise<unknown>;
}

/** One fetch, on one session. */
interface Attempt {
  readonly peer: RobotPeer;
  readonly stop: AbortController;
  readonly ended: Promise<void>;
}

export class FetchReceiver {
  readonly #deps: ReceiverDeps;
  readonly #settings: IngestSettings["fetches"];
  readonly #store: FetchStore;
  readonly #retention: FetchRetention;
  readonly #tokens: TokenStore;
  readonly #outage: OutageLog;
  /** By key, as are the next two. */
  readonly #attempts = new Map<string, Attempt>();
  readonly #mismatches = new Map<string, number>();
  readonly #publishing = new Set<string>();
  #open: readonly StoredFetch[] = [];
  /** The store's version when `#open` was read. Our own writes do not change that, and so unset this. */
  #version: string | undefined;

  constructor(deps: ReceiverDeps) {
    const { config, runtime } = deps;
    this.#deps = deps;
    this.#settings = (config.ingest as IngestSettings).fetches;
    this.#store = new FetchStore(config.shipper.data_dir);
    this.#retention = new FetchRetention(this.#store, config, runtime);
    this.#tokens = new TokenStore(config.shipper.data_dir);
    this.#outage = new OutageLog(runtime.log, runtime.clock, "keep up the fetches");
  }

  /** Whether the robot could ever answer a fetch. */
  mayLink(robot: string): boolean {
    return this.#deps.robots.has(robot) || this.#tokens.robots().get(robot) === true;
  }

  async add(request: NewFetch): Promise<void> {
    await this.#store.add(request, this.#now());
    this.#version = undefined;
  }

  /** The robot says which fetches it keeps something for. It is told of those that are over. */
  releaseFinished(peer: RobotPeer, keys: readonly string[]): void {
    if (this.#version === undefined) return;
    for (const key of keys) {
      if (!this.#open.some((fetch) => fetch.key === key)) this.#release(peer, key);
    }
  }

  /** One round of the work. What fails is done in a later round. */
  async sync(): Promise<void> {
    try {
      const version = this.#store.version();
      if (version !== this.#version) {
        this.#open = this.#store.unfinished();
        this.#version = version;
        this.#publish();
      }
      const keys = new Set(this.#open.map(({ key }) => key));
      for (const [key, { stop }] of this.#attempts) if (!keys.has(key)) stop.abort("finished");
      for (const fetch of this.#open) this.#advance(fetch);
      if (this.#retention.isDue) {
        this.#failUnanswered();
        await this.#retention.sweep();
      }
      this.#outage.worked();
    } catch (error) {
      this.#outage.failed(error);
    }
  }

  async stop(): Promise<void> {
    const attempts = [...this.#attempts.values()];
    for (const { stop } of attempts) stop.abort();
    await Promise.all(attempts.map(({ ended }) => ended));
    this.#store.close();
    this.#tokens.close();
    this.#version = undefined;
  }

  /** Starts an attempt, or ends one whose robot has come back in another session. */
  #advance(fetch: StoredFetch): void {
    const attempt = this.#attempts.get(fetch.key);
    const peer = attempt?.peer.isAttached ? attempt.peer : this.peerOf(fetch.robot_id);
    const state = !peer ? "waiting" : fetch.sha256 === null ? "preparing" : "sending";
    if (state !== fetch.state) this.#update(fetch, { state });
    if (!peer || peer === attempt?.peer) return;
    if (attempt) return void attempt.stop.abort();
    const stop = new AbortController();
    setMaxListeners(0, stop.signal);
    const ended = this.#attempt(fetch, peer, stop.signal).finally(() =>
      this.#attempts.delete(fetch.key),
    );
    this.#attempts.set(fetch.key, { peer, stop, ended });
  }

  /** Anyone with the shared key can claim a name, so an enrolled robot must show its token. */
  peerOf(robot: string): RobotPeer | undefined {
    const peers = this.#deps.robots.peersOf(robot);
    const enrolled = peers.findLast(({ sender }) => sender.isEnrolled);
    return (
      enrolled ?? (peers.length > 0 && !this.#tokens.robots().has(robot) ? peers.at(-1) : undefined)
    );
  }

  async #attempt(fetch: StoredFetch, peer: RobotPeer, signal: AbortSignal): Promise<void> {
    const { clock, disk } = this.#deps.runtime;
    let isOver = false;
    try {
      await this.#receive(fetch, peer, signal);
      isOver = true;
    } catch (error) {
      isOver = signal.reason === "finished";
      if (!signal.aborted && !peer.ended.aborted) {
        await Promise.resolve()
          .then(() => this.#update(fetch, { error: messageOf(error) }))
          .catch((cause) => this.#outage.failed(cause));
        await sleep(clock, RETRY_MS, signal);
      }
    }
    if (!isOver) return;
    this.#mismatches.delete(fetch.key);
    this.#release(peer, fetch.key);
    await disk.remove(`${this.#store.pathOf(fetch)}.part`).catch(() => undefined);
  }

  /** Resolves when the fetch has finished. After a rejection it is tried again. */
  async #receive(fetch: StoredFetch, peer: RobotPeer, signal: AbortSignal): Promise<void> {
    const { runtime } = this.#deps;
    const { disk } = runtime;
    const { key, start, end, topics } = fetch;
    const ask = askingPeer<"robot">(peer);
    const answer = await ask("prepareFetch", { key, start, end, topics }, signal);
    if ("refused" in answer) return this.#fail(fetch, `the robot refused: ${answer.refused}`);
    const { bytes, sha256 } = answer;
    if (bytes > this.#settings.max_size) {
      return this.#fail(fetch, `its ${bytes} bytes pass fetches.max_size; ask for less`);
    }
    const path = this.#store.pathOf(fetch);
    const part = `${path}.part`;
    // The robot has written the file anew, as after a change of what it allows.
    if (sha256 !== fetch.sha256) for (const stale of [part, path]) await disk.remove(stale);
    this.#update(fetch, { ...answer, state: "sending", error: null });
    // A crash may have come between the file's arrival and the last update.
    if (disk.stat(path)) await disk.rename(path, part);
    await makeDirDurably(disk, this.#store.dir);
    await this.#retention.makeSpace(bytes - fileBytes(part));
    while (!(await transferFile(runtime, { ask, key, bytes, sha256, path: part, signal }))) {
      const count = (this.#mismatches.get(key) ?? 0) + 1;
      this.#mismatches.set(key, count);
      if (count >= MISMATCHES_MAX) return this.#fail(fetch, "the file does not match its SHA-256");
    }
    await disk.rename(part, path);
    await disk.syncDir(this.#store.dir);
    await this.#finish(fetch, path);
  }

  async #finish(fetch: StoredFetch, path: string): Promise<void> {
    const { disk, log } = this.#deps.runtime;
    const { id, robot_id: robot, output, alert_id } = fetch;
    const isWanted = this.#store.get(id).finished_at === null;
    const error = isWanted && output !== null ? await this.#copy(path, output) : null;
    if (!this.#update(fetch, { state: "done", error })) return disk.remove(path);
    log.info({ robot, fetch: id, path }, `fetch ${id} has arrived from ${robot}`);
    this.#retention.fileAdded();
    if (alert_id === null) return;
    await this.#deps.linkFile(alert_id, path).catch((cause) => this.#outage.failed(cause));
  }

  /** Resolves to why there is no copy, or to null. */
  async #copy(path: string, output: string): Promise<string | null> {
    const { disk } = this.#deps.runtime;
    const aside = `${output}.part`;
    try {
      await copyFile(path, aside);
      await withFile(disk.open(aside, "r+"), (file) => file.sync());
      await disk.rename(aside, output);
      await disk.syncDir(dirname(output));
      return null;
    } catch (error) {
      await disk.remove(aside).catch(() => undefined);
      return `cannot write ${output}: ${messageOf(error)}`;
    }
  }

  #failUnanswered(): void {
    for (const fetch of this.#open) {
      if (fetch.state !== "waiting" || !this.#retention.isOld(fetch.requested_at)) continue;
      this.#fail(fetch, "the robot was offline for all of the retention's max_age");
    }
  }

  #fail(fetch: StoredFetch, error: string): void {
    const { id, robot_id: robot } = fetch;
    if (!this.#update(fetch, { state: "failed", error })) return;
    this.#deps.runtime.log.warn({ robot, fetch: id }, `fetch ${id} from ${robot} failed: ${error}`);
  }

  #update({ id }: StoredFetch, changes: Parameters<FetchStore["update"]>[1]): boolean {
    this.#version = undefined;
    return this.#store.update(id, changes, this.#now());
  }

  /** If this is lost, the robot's next health names the fetch again. */
  #release(peer: RobotPeer, key: string): void {
    askingPeer<"robot">(peer)("endFetch", { key }).catch(() => undefined);
  }

  /** After a crash a Record may be made again, and then has the same id. */
  #publish(): void {
    const { source } = this.#deps;
    for (const stored of source ? this.#store.unpublished() : []) {
      const { id, key, robot_id: origin, finished_at } = stored;
      if (this.#publishing.has(key)) continue;
      const fetch: Fetch = this.#store.view(stored);
      const payload = packValue({
        ...fetch,
        local_paths: fetch.path ? { mcap: fetch.path } : undefined,
      });
      const channel = {
        topic: FETCHES_TOPIC,
        encoding: "msgpack",
        origin,
        idPrefix: `fetch-${key}`,
      };
      const record = { channel, serial: 0, time: nanosOf(finished_at as string), payload };
      const logged = (): void => {
        try {
          this.#store.markPublished(id);
          this.#publishing.delete(key);
        } catch (error) {
          this.#outage.failed(error);
        }
      };
      if (source?.add(record, logged)) this.#publishing.add(key);
    }
  }

  #now(): string {
    return isoTime(this.#deps.runtime.clock.wallNs());
  }
}
