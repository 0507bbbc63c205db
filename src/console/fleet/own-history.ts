/** The history of the data folder that the console shows, and whose it is. */
import type { Runtime } from "../../actors/runtime.js";
import type { Config } from "../../config/model.js";
import { ALERTS_TOPIC } from "../../record/alert.js";
import type { HistoryTimeline } from "../../record/history.js";
import { DataFolder, savedHistory } from "../../storage/data-folder.js";
import { LogContents } from "../../storage/history/contents.js";
import { timelineOf } from "../../storage/history/timeline.js";
import { Recent } from "../recent.js";
import type { RobotsView } from "./robots.js";

/** Reading it takes the whole index, so it is not done for each request. */
const KEEP_MS = 4000;

interface OwnHistoryDeps {
  readonly dataDir: string;
  readonly config?: Config;
  readonly runtime: Runtime;
  readonly robots: RobotsView;
}

export class OwnHistory {
  readonly #robots: RobotsView;
  readonly #contents: Recent<Pick<LogContents, "segments">>;

  constructor({ dataDir, config, runtime, robots }: OwnHistoryDeps) {
    this.#robots = robots;
    this.#contents = new Recent(runtime.clock, KEEP_MS, async () =>
      config?.history || (await savedHistory(runtime.disk, dataDir))
        ? LogContents.read(await DataFolder.read(dataDir, runtime))
        : { segments: [] },
    );
  }

  /**
   * The origins under which the history has the robot's Records; empty where it has none. A robot
   * that its topics' namespace names has those of the one computer that is no robot itself.
   */
  async originsOf(robot: string): Promise<string[]> {
    const entries = (await this.#contents.get()).segments.flatMap(({ topics }) => topics);
    // An Alert's Record has its robot's name as its origin, wherever it was made.
    const kept = entries.filter(({ kept, topic }) => kept && topic !== ALERTS_TOPIC);
    const origins = new Set(kept.map(({ origin }) => origin));
    if (origins.has(robot)) return [robot];
    const registered = await this.#robots.registered();
    const [computer, ...others] = [...origins].filter((origin) => !registered.has(origin));
    const isNamespace = kept.some(
      ({ origin, topic }) => origin === computer && topic.startsWith(`/${robot}/`),
    );
    return computer !== undefined && others.length === 0 && isNamespace ? [computer, robot] : [];
  }

  forget(): void {
    this.#contents.forget();
  }

  async timelineOf(robot: string): Promise<HistoryTimeline> {
    const origins = await this.originsOf(robot);
    return timelineOf(await this.#contents.get(), ({ origin }) => origins.includes(origin));
  }
}
