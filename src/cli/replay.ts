import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import type { Runtime } from "../actors/runtime.js";
import type { Config } from "../config/model.js";
import type { RuleEngineSettings } from "../config/rule-engine.js";
import type { ConfiguredEngine } from "../engine.js";
import type { SourceContext } from "../plugins/api/source.js";
import { SQLITE_FILE_NAME } from "../plugins/destinations/sqlite/file-name.js";
import type { McapConfig, McapSource } from "../plugins/sources/mcap/source.js";
import { ConfigError } from "../support/errors.js";
import { withRecordingOptions } from "./cat.js";
import { askFolder, readFolder } from "./folder.js";
import { keepHeapSmall } from "./heap-limits.js";
import { type ListenOptions, listenOption, withConsole } from "./listen.js";
import { dataDirToWrite } from "./options.js";
import { countText, print, printable, printJson, printTable, reportUnreadable } from "./output.js";
import { progressBar, showLine } from "./progress.js";
import { alertsOfReplay, printAlerts } from "./replay-alerts.js";
import { type RunOptions, runEngine, runtimeOf, withRunOptions } from "./running.js";

/** Of the Source and the Destination. No configuration's backlog is mistaken for a replay's. */
const ID = "replay";

interface ReplayOptions extends RunOptions, ListenOptions {
  readonly topic?: string[];
  readonly msgDir?: string[];
  readonly origin?: string;
  readonly again?: boolean;
}

interface Replay {
  readonly config: Config;
  source(): McapSource;
}

async function prepare(paths: string[], options: ReplayOptions): Promise<Replay> {
  const { parseConfigObject } = await import("../config/parse.js");
  const { createMcapSource, mcapSource } = await import("../plugins/sources/mcap/source.js");
  let source: McapSource;
  const create = (config: McapConfig, context: SourceContext): McapSource => {
    source = createMcapSource(config, context, { again: options.again });
    return source;
  };
  const retention = { max_age: "off", max_size: "off" };
  const keys = {
    origin: options.origin,
    plugins: [{ ...mcapSource, create }],
    shipper: { dead_letters: { retention } },
    sources: [
      { id: ID, kind: "mcap", config: { paths, topics: options.topic, msg_dirs: options.msgDir } },
    ],
    destinations: [{ id: ID, kind: "sqlite", inputs: ["/**"], config: { retention } }],
    fleet: {},
  };
  const config = await withConsole(await parseConfigObject(keys, options), options);
  // The table of Records holds what the recordings do, and nothing besides.
  const ruleEngine = { ...(config.ruleEngine as RuleEngineSettings), publishes: false };
  return { config: { ...config, ruleEngine }, source: () => source };
}

/** What they read went with the store. It must be forgotten on disk before a new store is made. */
async function forgetEarlierReplays(dir: string, runtime: Runtime): Promise<void> {
  const { isDataFolder } = await import("../storage/folder.js");
  if (!(await isDataFolder(runtime.disk, dir))) return;
  const { FolderWriter } = await import("../storage/folder-writer.js");
  const writer = await FolderWriter.open(dir, runtime);
  writer.ledger.source(ID).positions.clear();
  await writer.close();
}

async function progressOf(engine: ConfiguredEngine): Promise<() => Promise<string>> {
  const counts = async (): Promise<{ done: number; waiting: number }> => {
    const { sources, destinations } = await engine.status();
    const { routed = 0, pending = 0 } = destinations[ID] ?? {};
    return { done: routed - pending, waiting: pending + (sources[ID]?.in_flight ?? 0) };
  };
  const before = await counts();
  let share = 0;
  return async () => {
    const { done, waiting } = await counts();
    const stored = done - before.done;
    // It is an estimate, and a bar that shrinks looks like a fault.
    if (stored > 0) share = Math.max(share, (engine.progress * stored) / (stored + waiting));
    return `${progressBar(share)}  ${stored} Records`;
  };
}

/** How many of the recordings' Records each topic has in the store now. */
async function countsInStore(store: string, idPrefixes: string[]): Promise<Map<string, number>> {
  const { openSqliteToRead } = await import("../storage/sqlite.js");
  const database = openSqliteToRead(store);
  try {
    const counts = database.prepare<[string], [string, number]>(
      `SELECT topic, count(*) FROM json_each(?) AS prefix
       CROSS JOIN records ON records.id >= prefix.value || '-' AND records.id < prefix.value || '.'
       GROUP BY topic`,
    );
    return new Map(counts.raw().all(JSON.stringify(idPrefixes)));
  } finally {
    database.close();
  }
}

/** A topic with two types has two rows, and its count is shared out between them. */
function take(counts: Map<string, number>, topic: string, wanted: number): number {
  const taken = Math.min(wanted, counts.get(topic) ?? 0);
  counts.set(topic, (counts.get(topic) ?? 0) - taken);
  return taken;
}

async function summarise(source: McapSource, store: string, options: ReplayOptions): Promise<void> {
  const letters = await readFolder(options, ({ ledger, deadLetters }) =>
    deadLetters.byTopic(ledger.destinationNamed(ID)?.key ?? ID, source.idPrefixes()),
  );
  const earlier = source.counts().reduce((total, row) => total + row.earlier, 0);
  // What this run has read is there. Of the rest, a retention or the user may have removed some.
  const kept = earlier > 0 ? await countsInStore(store, source.idPrefixes()) : undefined;
  const left = new Map(letters.map(({ topic, count }) => [topic, count]));
  const topics = source.counts().map(({ topic, type, count }) => {
    const parked = take(left, topic, count);
    const stored = kept ? take(kept, topic, count - parked) : count - parked;
    return { topic, type, stored, parked };
  });
  const stored = topics.reduce((total, row) => total + row.stored, 0);
  const parked = topics.reduce((total, row) => total + row.parked, 0);
  const missing = source.counts().reduce((total, row) => total + row.count, 0) - stored - parked;
  const found = await alertsOfReplay(source, store);
  if (options.json) {
    const alerts = found?.alerts ?? [];
    await printJson({ store, stored, parked, missing, earlier, topics, alerts });
  } else {
    await printTable(["topic", "type", "stored", "parked"], topics.map(Object.values));
    if (found) await printAlerts(found);
    const note = earlier > 0 ? ` (${earlier} were read by an earlier replay)` : "";
    await print(`\n${stored} Records are in ${printable(store)}${note}\n`);
  }
  if (missing > 0) {
    reportUnreadable(
      `${store} no longer has ${countText(missing, "Record")} that an earlier replay read: a ` +
        "retention or someone has removed them, and --again stores them anew",
    );
  }
  for (const { topic, count, reason } of letters) {
    if (!topics.some((row) => row.topic === topic)) continue;
    reportUnreadable(`${topic}: ${count} parked (see dead-letters list): ${reason}`);
  }
}

async function replay(paths: string[], options: ReplayOptions): Promise<void> {
  const dir = await dataDirToWrite(options);
  const store = join(dir, SQLITE_FILE_NAME);
  const { config, source } = await prepare(paths, options);
  const runtime = await runtimeOf(options);
  if (!existsSync(store)) await forgetEarlierReplays(dir, runtime);
  const { ConfiguredEngine } = await import("../engine.js");
  const engine = new ConfiguredEngine(config, runtime);
  keepHeapSmall();
  let endProgress: (() => void) | undefined;
  const outcome = await runEngine(engine, async () => {
    endProgress = showLine(await progressOf(engine));
    if (options.msgDir) await askFolder(options, "retry", { owner: ID });
    return engine.finished();
  })
    .catch((error) => {
      // The user wrote no configuration, so a key's path would mean nothing.
      throw error.cause instanceof ConfigError ? error.cause : error;
    })
    .finally(() => endProgress?.());
  if (!outcome) throw new Error("interrupted; the same command goes on from here");
  if (outcome.failed.length > 0) throw new Error(outcome.failed.join("\n"));
  await summarise(source(), store, options);
  outcome.unreadable.forEach(reportUnreadable);
}

export function register(program: Command): void {
  withRunOptions(withRecordingOptions(program.command("replay")), "warn")
    .description("store every topic of the recordings in SQLite, and print their Alerts")
    .option("--origin <name>", "the robot that they came from (default: the host name)")
    .option("--again", "read what earlier replays have read too; nothing is stored twice")
    .addOption(listenOption())
    .action(replay);
}
