/** Decides when a file is finished. */

import { constants } from "node:fs";
import { lstat, readdir, readlink, realpath } from "node:fs/promises";
import { join } from "node:path";
import type { Clock } from "../../../support/clock.js";
import { type Bag, hasMcapFooter, isLeftOpen } from "./bag.js";
import type { DirectoryConfig } from "./config.js";
import type { FoundFile } from "./tree.js";

/** A process may end at any time, and other users' processes cannot be read. */
const unseen = (): undefined => undefined;

/** Whether the link in `/proc/PID/fd` leads to the file, and was opened for writing. */
async function writes(link: string, path: string): Promise<boolean> {
  if ((await readlink(link).catch(unseen)) !== path) return false;
  return (((await lstat(link).catch(unseen))?.mode ?? 0) & constants.S_IWUSR) !== 0;
}

interface Writer {
  readonly link: string;
  readonly realPath: string;
}

/** The files below the folder that a visible process has open for writing, by their path in it. */
async function writersIn(folder: string): Promise<Map<string, Writer>> {
  const prefix = join((await realpath(folder).catch(unseen)) ?? folder, "/");
  const writers = new Map<string, Writer>();
  const note = async (link: string): Promise<void> => {
    const realPath = await readlink(link).catch(unseen);
    if (!realPath?.startsWith(prefix) || !(await writes(link, realPath))) return;
    writers.set(realPath.slice(prefix.length), { link, realPath });
  };
  for (const id of (await readdir("/proc").catch(unseen)) ?? []) {
    if (!/^\d+$/.test(id)) continue;
    const descriptors = (await readdir(`/proc/${id}/fd`).catch(unseen)) ?? [];
    await Promise.all(descriptors.map((descriptor) => note(`/proc/${id}/fd/${descriptor}`)));
  }
  return writers;
}

type Finish = "footer" | "quiet" | "abandoned";

interface Notes {
  readonly hasFooter: boolean;
  writer?: Writer;
  /** Set once the processes have been searched for a writer. */
  wasSought?: boolean;
}

export class CompletionDetector {
  readonly #config: DirectoryConfig;
  readonly #root: string;
  readonly #clock: Clock;
  /** A file that changes gets a new object. */
  readonly #notes = new WeakMap<FoundFile, Notes>();
  #writers: Promise<Map<string, Writer>> | undefined;

  constructor(config: DirectoryConfig, root: string, clock: Clock) {
    this.#config = config;
    this.#root = root;
    this.#clock = clock;
  }

  /** Searching every process is costly, so the files of one round share one search. */
  newRound(): void {
    this.#writers = undefined;
  }

  /** Undefined while the file may still grow. */
  async of(file: FoundFile, bag: Bag): Promise<Finish | undefined> {
    const { quiet_time, abandoned_after } = this.#config;
    const notes: Notes = this.#notes.get(file) ?? {
      hasFooter: await hasMcapFooter(join(this.#root, file.path), file.size),
    };
    this.#notes.set(file, notes);
    if (notes.hasFooter) return "footer";
    const quietMs = this.#clock.monotonicMs() - file.sinceMs;
    if (quietMs < quiet_time) return undefined;
    if (notes.writer && (await writes(notes.writer.link, notes.writer.realPath))) return undefined;
    const isOpen = isLeftOpen(file.path, bag);
    // A recorder that was never visible may still be filling a chunk. A recorder that was visible
    // before is known to have exited.
    const isDue = !isOpen || notes.writer !== undefined || quietMs >= abandoned_after;
    if (!isDue && notes.wasSought) return undefined;
    this.#writers ??= writersIn(this.#root);
    notes.writer = (await this.#writers).get(file.path);
    notes.wasSought = true;
    if (notes.writer || !isDue) return undefined;
    return isOpen ? "abandoned" : "quiet";
  }
}
