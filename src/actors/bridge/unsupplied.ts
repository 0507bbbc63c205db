/** Says when a program listens to a topic that nothing supplies. */
import { isGlob, matchesTopic } from "../../record/record.js";
import { didYouMean } from "../../support/did-you-mean.js";
import type { Runtime } from "../runtime.js";

/** A program may emit the topic itself, and gets this long after the start to do so. */
const GRACE_MS = 3000;

function mayOverlap(supplied: string, wanted: string): boolean {
  if (!isGlob(supplied)) return matchesTopic(wanted, supplied);
  if (!isGlob(wanted)) return matchesTopic(supplied, wanted);
  const [left = "", right = ""] = [supplied, wanted].map((glob) => glob.split("*")[0]);
  return left.startsWith(right) || right.startsWith(left);
}

/** Warns once for each pattern, some time after the start or else at the stop. */
export class UnsuppliedWatch {
  readonly #runtime: Pick<Runtime, "clock" | "log">;
  readonly #supplied: () => readonly string[] | undefined;
  /** The subscriptions that have had no Record yet. */
  readonly #silent = new Set<{ readonly pattern: string }>();
  readonly #warned = new Set<string>();
  #isRunning = false;
  #timer: unknown;

  /** `supplied` gives the topics and globs of the running engine. */
  constructor(runtime: Pick<Runtime, "clock" | "log">, supplied: () => string[] | undefined) {
    this.#runtime = runtime;
    this.#supplied = supplied;
  }

  /** Gives what to call at the subscription's first Record, and at its end. */
  add(pattern: string): () => void {
    const subscription = { pattern };
    this.#silent.add(subscription);
    this.#checkLater();
    return () => void this.#silent.delete(subscription);
  }

  start(): void {
    this.#isRunning = true;
    this.#checkLater();
  }

  stop(): void {
    if (this.#isRunning) this.#check();
    this.#isRunning = false;
  }

  #checkLater(): void {
    if (!this.#isRunning || this.#silent.size === 0) return;
    this.#timer ??= this.#runtime.clock.setTimeout(() => this.#check(), GRACE_MS);
  }

  #check(): void {
    if (this.#timer !== undefined) this.#runtime.clock.clearTimeout(this.#timer);
    this.#timer = undefined;
    const supplied = this.#silent.size > 0 ? this.#supplied() : undefined;
    if (!supplied) return;
    for (const { pattern } of this.#silent) {
      if (this.#warned.has(pattern) || supplied.some((one) => mayOverlap(one, pattern))) continue;
      this.#warned.add(pattern);
      const lack = `no Source supplies "${pattern}", and nothing has been emitted on it`;
      this.#runtime.log.warn({}, `records(): ${lack}${didYouMean(pattern, supplied)}`);
    }
  }
}
