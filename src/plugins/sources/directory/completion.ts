/** Decides when a file is finished. */
import { join } from "node:path";
import type { Clock } from "../../../support/clock.js";
import { type Bag, hasMcapFooter, isLeftOpen } from "./bag.js";
import type { DirectoryConfig } from "./config.js";
import type { FoundFile } from "./tree.js";
import { type Writer, writersIn, writes } from "./writers.js";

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
