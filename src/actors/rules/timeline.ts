import type { Robot } from "./robot.js";

/** A stall of the engine, or of what feeds it, is not the robots' silence. */
const STEP_MS_MAX = 2000;

/** The time by which silence is judged: the clock's, a recording's, or how far a share is read. */
export class Timeline {
  readonly kind: "live" | "recorded" | "partitioned";
  /** Those that were last heard in it, or are expected in it. */
  readonly robots: Set<Robot> = new Set();
  /** How long the engine has been able to hear. */
  elapsedMs = 0;
  /** Milliseconds since 1970. NaN until it is known. */
  wallMs: number = Number.NaN;
  /** What is being read arrived after this. NaN where that is not known. */
  sinceMs: number = Number.NaN;
  #markMs = Number.NaN;
  #sweptMs = 0;

  constructor(kind: Timeline["kind"]) {
    this.kind = kind;
  }

  /** `markMs` measures how much time has passed, where the wall clock cannot be trusted to. */
  advance(wallMs: number, markMs: number = wallMs): void {
    const stepMs = markMs - this.#markMs;
    if (stepMs < 0) return;
    this.elapsedMs += (this.kind === "recorded" ? stepMs : Math.min(stepMs, STEP_MS_MAX)) || 0;
    this.sinceMs = this.wallMs;
    this.wallMs = wallMs;
    this.#markMs = markMs;
  }

  /** The time until the next `advance` does not count. */
  skip(): void {
    this.#markMs = Number.NaN;
  }

  /** Tells the robots' Rules of their silence, if this long has passed since it last did. */
  sweep(intervalMs = 0): void {
    if (this.elapsedMs - this.#sweptMs < intervalMs || Number.isNaN(this.wallMs)) return;
    this.#sweptMs = this.elapsedMs;
    for (const robot of this.robots) robot.judgeSilence();
  }
}
