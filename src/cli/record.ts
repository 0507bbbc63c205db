import type { Command } from "commander";
import type { Config } from "../config/model.js";
import { ConfigError } from "../support/errors.js";
import { allowForLargeMessages, keepCodeSmall, keepHeapSmall } from "./heap-limits.js";
import { configOption, dataDirToWrite } from "./options.js";
import { countText, print, printable, printJson, reportUnreadable, warn } from "./output.js";
import { showLines } from "./progress.js";
import { RecordMeter } from "./record-meter.js";
import { type RosOptions, rosPlaceOf, withRosOptions } from "./ros-options.js";
import { logLevelOption, type RunOptions, runEngine, runtimeOf } from "./running.js";
import { repeated } from "./selection.js";

/** The Source's id. */
const ID = "record";

const REDRAW_MS = 1000;

/** Without a terminal, the table is printed this often. */
const PRINT_MS = 10_000;

/** A small message takes about a KiB in the queue, and a disk may stall for seconds. */
const QUEUED_MESSAGES_MAX = 32_768;

interface RecordOptions extends RunOptions, RosOptions {
  readonly topic?: string[];
  readonly exclude?: string[];
  readonly maxSize?: string;
  readonly maxAge?: string;
  readonly duration?: string;
  readonly msgDir?: string[];
  readonly origin?: string;
}

/** By a key of the configuration: the option that it comes from. */
const FLAGS: Readonly<Record<string, string>> = {
  name: "--topic",
  exclude: "--exclude",
  max_size: "--max-size",
  max_age: "--max-age",
  domain: "--domain",
  msg_dirs: "--msg-dir",
  origin: "--origin",
};

/** A limit that is not given stays as the folder has it, so that leaving it out deletes nothing. */
async function limitsOf(dir: string, options: RecordOptions): Promise<Record<string, unknown>> {
  const { isDataFolder } = await import("../storage/folder.js");
  const { savedHistory } = await import("../storage/data-folder.js");
  const { systemDisk } = await import("../storage/disk.js");
  const saved = (await isDataFolder(systemDisk, dir)) && (await savedHistory(systemDisk, dir));
  const kept = (limit: number, unit: string): string =>
    limit === Number.MAX_SAFE_INTEGER ? "off" : `${limit}${unit}`;
  return {
    max_size: options.maxSize ?? (saved ? kept(saved.maxBytes, "B") : undefined),
    max_age: options.maxAge ?? (saved ? kept(saved.maxAgeMs, "ms") : undefined),
  };
}

async function configOf(options: RecordOptions): Promise<Config> {
  const { parseConfig } = await import("../config/parse.js");
  const { topicGlob } = await import("../formats/recordings/selection.js");
  const { isGlob, matchesTopic } = await import("../record/record.js");
  const dataDir = await dataDirToWrite(options);
  const place = await rosPlaceOf(options);
  const exclude = (options.exclude ?? []).map(topicGlob);
  const topics = [...new Set((options.topic ?? ["/**"]).map(topicGlob))].flatMap((name) => {
    if (isGlob(name)) return [{ name, exclude }];
    return exclude.some((pattern) => matchesTopic(pattern, name)) ? [] : [{ name, exclude: [] }];
  });
  if (topics.length === 0) throw new ConfigError("--exclude leaves out every --topic");
  const config = {
    ...place,
    msg_dirs: options.msgDir,
    topics,
    queue: { max_messages: QUEUED_MESSAGES_MAX },
  };
  const keys = {
    origin: options.origin,
    history: await limitsOf(dataDir, options),
    sources: [{ id: ID, kind: "ros2_live", config }],
  };
  const givenPath = (path: readonly (string | number)[]): readonly (string | number)[] => {
    const key = path.findLast((part) => Object.hasOwn(FLAGS, part));
    return key === undefined ? path : [FLAGS[key] as string];
  };
  const provenance = { baseDir: process.cwd(), locate: () => undefined, givenPath };
  return parseConfig(keys, provenance, { dataDir });
}

/** Shows the table until the returned function is called. */
function show(meter: RecordMeter, options: RecordOptions): () => void {
  if (options.json) return () => undefined;
  if (process.stderr.isTTY) return showLines(() => meter.lines(), REDRAW_MS);
  const printOnce = async (): Promise<unknown> =>
    process.stderr.write(`${(await meter.lines()).join("\n")}\n\n`);
  const timer = setInterval(() => printOnce().catch(() => undefined), PRINT_MS);
  return () => clearInterval(timer);
}

async function summarise(meter: RecordMeter, dir: string, options: RecordOptions): Promise<void> {
  const summary = await meter.summary();
  const { records, overflow, gaps } = summary;
  if (options.json) await printJson({ data_dir: dir, ...summary });
  else {
    if (records > 0) await print(`${(await meter.lines("overall")).join("\n")}\n`);
    const folder = options.dataDir === undefined ? "" : ` --data-dir ${options.dataDir}`;
    const next = records > 0 ? ` Next: dc-engine export run.mcap${folder}` : "";
    await print(`${printable(`Recorded ${countText(records, "message")} in ${dir}.${next}`)}\n`);
  }
  if (records === 0)
    reportUnreadable("no message came; `dc-engine topics` lists what is published");
  if (overflow + gaps > 0)
    warn(`lost: ${overflow} that found no space, ${gaps} that never arrived`);
}

async function record(options: RecordOptions): Promise<void> {
  const { durationFlag, elapsed } = await import("./duration-flag.js");
  const durationMs = options.duration && durationFlag("--duration", options.duration);
  const config = await configOf(options);
  keepHeapSmall();
  keepCodeSmall();
  const { data_dir } = config.shipper;
  const runtime = await runtimeOf(options);
  const { ConfiguredEngine } = await import("../engine.js");
  const engine = new ConfiguredEngine(config, runtime);
  const meter = new RecordMeter(engine, ID, runtime.clock);
  let hide = (): void => undefined;
  allowForLargeMessages(engine.batches);
  const outcome = await runEngine(engine, async () => {
    await meter.start();
    runtime.log.info({ data_dir }, "recording");
    hide = show(meter, options);
    const timeUp = typeof durationMs === "number" ? [elapsed(durationMs)] : [];
    const over = timeUp.map((time) => time.then(() => ({ failed: [], unreadable: [] })));
    return Promise.race([engine.finished(), ...over]);
  }).finally(() => hide());
  if (outcome?.failed.length) throw new Error(outcome.failed.join("\n"));
  await summarise(meter, data_dir, options);
}

export function register(program: Command): void {
  withRosOptions(program.command("record"))
    .description("keep a history of every live topic, with no configuration")
    .option("--topic <topic>", "a topic, a prefix that ends in /, or a glob (repeatable)", repeated)
    .option("--exclude <topic>", "what to leave out, in the same form (repeatable)", repeated)
    .option("--max-size <size>", "the most on disk (default: as before, or 20GiB)")
    .option("--max-age <duration>", "the oldest that is kept (default: as before, or 7d)")
    .option("--duration <duration>", "stop after this long (default: at a signal)")
    .option("--msg-dir <dir>", "a folder with <pkg>/msg/<Type>.msg (repeatable)", repeated)
    .option("--origin <origin>", "the robot's name (default: the host name)")
    .addOption(configOption())
    .addOption(logLevelOption("warn"))
    .action(record);
}
