/**
 * On a robot: answers the server's fetches. Each has `<key>.json` in the uplink's folder from when
 * its window is pinned, and `<key>.mcap` once that is written. Only one has a file at a time.
 */
import { join } from "node:path";
import { z } from "zod";
import { parseTime } from "../../formats/recordings/selection.js";
import type { UplinkSettings } from "../../plugins/api/link.js";
import { OPEN_FETCHES_MAX } from "../../record/fetch.js";
import type { HistoryTimeline } from "../../record/history.js";
import { millisOf, topicTest } from "../../record/record.js";
import {
  makeDirDurably,
  readIfPresent,
  replaceDurably,
  unlessMissing,
  withFile,
} from "../../storage/disk.js";
import { LogContents } from "../../storage/history/contents.js";
import { timelineOf } from "../../storage/history/timeline.js";
import { sleep } from "../../support/clock.js";
import { messageOf } from "../../support/errors.js";
import { Mutex } from "../../support/mutex.js";
import { Notifier } from "../../support/notifier.js";
import type { ArgsOf } from "../requests.js";
import { type FetchWindow, policyOf, refusalOf, writeWindow } from "./fetch-window.js";
import { type FetchAnswer, fetchAnswer, fetchKey } from "./messages.js";
import { UPLINKS_FOLDER, type UplinkDeps } from "./uplink-deps.js";

/** A pin ends by itself, in case the server never comes back. Each new session renews it. */
const PIN_MS: number = 7 * 86_400_000;

/** A window that ends within this time is waited for, as that around an Alert is. */
const FUTURE_MS_MAX: number = 10 * 60_000;

/** What comes in at the window's end is in the log this long after the next commit is due. */
const SETTLE_MS = 1000;

const noteSchema = z.object({ policy: z.string(), answer: fetchAnswer });

interface Preparation {
  readonly answer: Promise<FetchAnswer>;
  readonly stop: AbortController;
}

export class FetchResponder {
  readonly #deps: UplinkDeps;
  readonly #settings: UplinkSettings;
  readonly #dir: string;
  readonly #preparations = new Map<string, Preparation>();
  /** The fetches whose file the server may read. */
  readonly #ready = new Set<string>();
  readonly #writing = new Mutex();
  readonly #released = new Notifier();

  constructor(deps: UplinkDeps, settings: UplinkSettings) {
    this.#deps = deps;
    this.#settings = settings;
    this.#dir = join(deps.folder.dir, UPLINKS_FOLDER, deps.state.key, "fetches");
  }

  /** The fetches that have a pin or a file. */
  async held(): Promise<string[]> {
    const names = (await unlessMissing(this.#deps.runtime.disk.list(this.#dir))) ?? [];
    const keys = new Set(names.map((name) => name.split(".")[0] as string));
    return [...keys].filter((key) => fetchKey.safeParse(key).success).slice(0, OPEN_FETCHES_MAX);
  }

  /** The timeline names only the topics that may be fetched, and is false where none may. */
  async timeline(): Promise<HistoryTimeline | false> {
    const { allow_fetch } = this.#settings;
    if (allow_fetch.length === 0) return false;
    const allows = topicTest(allow_fetch.map((topic) => ({ topic })));
    return timelineOf(await LogContents.read(this.#deps.folder), ({ topic }) => allows(topic));
  }

  /** Asking again, in any session, joins the work that is under way or done. */
  async prepare({ key, topics, ...times }: ArgsOf<"prepareFetch">): Promise<FetchAnswer> {
    const known = this.#preparations.get(key);
    if (known) return known.answer;
    const [start, end] = [parseTime(times.start), parseTime(times.end)];
    if (typeof start === "string" || typeof end === "string" || start > end) {
      return { refused: "its start and end are no window of time" };
    }
    const window = { start, end, topics: topics ?? undefined };
    const refused = refusalOf(window, this.#settings);
    if (refused) return { refused };
    // This is no refusal: the server asks again when its cancelled fetches have been ended here.
    if (this.#preparations.size >= OPEN_FETCHES_MAX)
      throw new Error("the robot has too many fetches");
    const stop = new AbortController();
    const answer = this.#prepare(key, window, stop.signal);
    this.#preparations.set(key, { answer, stop });
    answer.catch(
      () => this.#preparations.get(key)?.stop === stop && this.#preparations.delete(key),
    );
    return answer;
  }

  async read({ key, offset, length }: ArgsOf<"readFetch">): Promise<Uint8Array> {
    if (!this.#ready.has(key)) throw new Error("the robot has no file for this fetch");
    const opening = this.#deps.runtime.disk.open(this.#pathOf(key, "mcap"), "r");
    return withFile(opening, (file) => file.read(offset, length)).catch((error) => {
      // The next request writes the file anew.
      this.#forget(key);
      throw new Error(`the robot cannot read its file: ${messageOf(error)}`);
    });
  }

  async end(key: string): Promise<void> {
    const { runtime, askShipper } = this.#deps;
    await this.#forget(key)?.catch(() => undefined);
    await askShipper("unpinHistory", { id: `fetch-${key}` });
    for (const ending of ["mcap", "mcap.part", "json.new", "json"]) {
      await runtime.disk.remove(this.#pathOf(key, ending));
    }
  }

  /** Ends the work under way. Pins and files stay for the next start. */
  async stop(): Promise<void> {
    await Promise.allSettled([...this.#preparations.keys()].map((key) => this.#forget(key)));
  }

  #forget(key: string): Promise<unknown> | undefined {
    const preparation = this.#preparations.get(key);
    preparation?.stop.abort();
    this.#preparations.delete(key);
    this.#ready.delete(key);
    this.#released.notify();
    return preparation?.answer;
  }

  async #prepare(key: string, window: FetchWindow, signal: AbortSignal): Promise<FetchAnswer> {
    const { runtime, askShipper, shipper } = this.#deps;
    const { disk, clock, log } = runtime;
    const [path, notePath] = [this.#pathOf(key, "mcap"), this.#pathOf(key, "json")];
    const policy = policyOf(this.#deps.entry, this.#settings);
    const earlier = await this.#answerIn(notePath, policy);
    if (earlier && disk.stat(path)) return this.#offer(key, earlier, signal);
    await makeDirDurably(disk, this.#dir);
    await replaceDurably(disk, notePath, "{}");
    const pin = { id: `fetch-${key}`, start: String(window.start), end: String(window.end) };
    const topics = window.topics ?? this.#settings.allow_fetch;
    await askShipper("pinHistory", { ...pin, topics, forMs: PIN_MS });
    const aheadMs = millisOf(window.end - clock.wallNs());
    const waitMs = aheadMs + shipper.commit_interval + SETTLE_MS;
    if (waitMs > 0 && aheadMs <= FUTURE_MS_MAX) await sleep(clock, waitMs, signal);
    return this.#writing.runExclusive(async () => {
      await this.#released.until(() => this.#ready.size === 0, signal);
      signal.throwIfAborted();
      const answer = await writeWindow(this.#deps, this.#settings, { ...window, path, signal });
      if ("refused" in answer) return answer;
      await replaceDurably(disk, notePath, JSON.stringify({ policy, answer }));
      const { messages } = answer.contents;
      log.info({ bytes: answer.bytes }, `the server fetches ${messages} messages of the history`);
      return this.#offer(key, answer, signal);
    });
  }

  #offer(key: string, answer: FetchAnswer, signal: AbortSignal): FetchAnswer {
    signal.throwIfAborted();
    this.#ready.add(key);
    return answer;
  }

  /** The answer of an earlier run, unless what may leave the robot has changed since. */
  async #answerIn(notePath: string, policy: string): Promise<FetchAnswer | undefined> {
    try {
      const text = await readIfPresent(this.#deps.runtime.disk, notePath);
      const note = noteSchema.parse(JSON.parse(String(text)));
      return note.policy === policy ? note.answer : undefined;
    } catch {
      return undefined;
    }
  }

  #pathOf(key: string, ending: string): string {
    return join(this.#dir, `${key}.${ending}`);
  }
}
