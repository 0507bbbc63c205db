/**
 * Keeps the inspector's changes of state in the data folder, so that they outlast a crash. The file
 * has a line of JSON for each update, and its first line has all that came before.
 */
import { appendFile, readFile, rename, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { InspectorLog } from "../actors/inspector/inspector-log.js";
import { PROCESS_ID } from "../actors/inspector/recorder.js";
import type { Runtime } from "../actors/runtime.js";
import { millisOf } from "../record/record.js";
import { type Inspection, isChange } from "../record/trace.js";
import { inheritMode } from "../storage/disk.js";
import { sleep } from "../support/clock.js";
import { codeOf, messageOf } from "../support/errors.js";
import { traceIn } from "./trace-file.js";

const FILE_NAME = "timeline.jsonl";
const SAVE_EVERY_MS = 250;
const AFTER_FAULT_MS = 10_000;

/** After this many characters have been appended, the file is written afresh. */
const APPENDED_MAX: number = 2 * 1024 * 1024;
const FILE_BYTES_MAX: number = 32 * 1024 * 1024;

interface Line extends Inspection {
  readonly process: string;
  readonly saved_ms: number;
}

function lastOfEach<Item extends { id: string }>(items: readonly Item[]): Item[] {
  return [...new Map(items.map((item) => [item.id, item])).values()];
}

/** A crash may have torn the end of the file, and what is before that still counts. */
async function linesIn(path: string): Promise<Line[]> {
  if ((await stat(path)).size > FILE_BYTES_MAX) throw new Error("it is too large");
  const lines: Line[] = [];
  for (const text of (await readFile(path, "utf8")).split("\n")) {
    try {
      lines.push(JSON.parse(text));
    } catch {
      break;
    }
  }
  return lines;
}

export class KeptTimeline {
  readonly #path: string;
  readonly #log: InspectorLog;
  readonly #runtime: Runtime;
  #next: ReturnType<InspectorLog["follow"]> | undefined;
  #savedSeq = 0;
  #appended = 0;

  constructor(dataDir: string, inspectorLog: InspectorLog, runtime: Runtime) {
    this.#path = join(dataDir, FILE_NAME);
    this.#log = inspectorLog;
    this.#runtime = runtime;
  }

  /** Never rejects: the inspector then begins with the present. */
  async restore(): Promise<void> {
    try {
      const lines = await linesIn(this.#path);
      const { process, saved_ms } = lines.at(-1) ?? { saved_ms: 0 };
      const trace = traceIn({
        ...{ format: "dc-engine-trace", version: 1, saved_ms },
        charts: lastOfEach(lines.flatMap(({ charts }) => charts)),
        actors: lastOfEach(lines.flatMap(({ actors }) => actors)),
        timeline: lines.flatMap(({ timeline }) => timeline),
      });
      // After a reload the process is still this one, and its actors are found again.
      this.#log.restore(trace, process === PROCESS_ID ? undefined : saved_ms);
    } catch (error) {
      if (codeOf(error) === "ENOENT") return;
      const outcome = "so the inspector lacks earlier runs";
      this.#runtime.log.warn({}, `cannot read ${this.#path}, ${outcome}: ${messageOf(error)}`);
    }
  }

  /** Saves until the signal, and once more then. Nothing is written before `ownsFolder` says so. */
  async keep(ownsFolder: () => boolean, signal: AbortSignal): Promise<void> {
    let [isOwner, waitMs] = [false, SAVE_EVERY_MS];
    do {
      await sleep(this.#runtime.clock, waitMs, signal);
      isOwner ||= ownsFolder();
      waitMs = SAVE_EVERY_MS;
      if (!isOwner || this.#savedSeq === this.#log.changedSeq) continue;
      await this.#save().catch(() => {
        // The engine reports a full or failing disk, and the timeline is still in memory.
        [this.#next, this.#savedSeq, waitMs] = [undefined, 0, AFTER_FAULT_MS];
      });
    } while (!signal.aborted);
  }

  async #save(): Promise<void> {
    if (!this.#next || this.#appended > APPENDED_MAX) this.#next = this.#log.follow();
    this.#savedSeq = this.#log.changedSeq;
    const update = this.#next();
    if (!update) return;
    const { charts, actors, timeline, reset } = update;
    const about = { process: PROCESS_ID, saved_ms: millisOf(this.#runtime.clock.wallNs()) };
    const line: Line = { ...about, charts, actors, timeline: timeline.filter(isChange) };
    const text = `${JSON.stringify(line)}\n`;
    this.#appended = reset ? 0 : this.#appended + text.length;
    if (!reset) return appendFile(this.#path, text);
    const fresh = `${this.#path}.new`;
    await writeFile(fresh, text);
    inheritMode(fresh);
    await rename(fresh, this.#path);
  }
}
