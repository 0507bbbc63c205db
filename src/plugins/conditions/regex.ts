import { type Context, createContext, Script } from "node:vm";
import { z } from "zod";
import { quoted } from "../../formats/payload-value.js";
import type { Clock } from "../../support/clock.js";
import { codeOf, messageOf } from "../../support/errors.js";

/** Far more than any normal match takes, even on a busy computer. */
const MATCH_MS_MAX = 250;

/** Each attempt that runs out of time stalls the engine, so there is at most one in this long. */
const PAUSE_MS = 10_000;

export const regex: z.ZodString = z
  .string()
  .max(4096)
  .superRefine((source, context) => {
    try {
      new RegExp(source);
    } catch (error) {
      context.addIssue({ code: "custom", message: messageOf(error) });
    }
  });

/** A script's time limit is the only thing that can interrupt a regular expression. */
const script = new Script("match()");
let sandbox: Context | undefined;

function withinTime(match: () => boolean[]): boolean[] {
  sandbox ??= createContext({});
  sandbox.match = match;
  try {
    return script.runInContext(sandbox, { timeout: MATCH_MS_MAX });
  } finally {
    sandbox.match = undefined;
  }
}

/** Tells for each text whether any of the patterns matches all of it. Throws when that is slow. */
export function wholeMatcher(
  sources: readonly string[],
  clock: Clock,
): (texts: readonly string[]) => readonly boolean[] {
  const patterns = sources.map((source) => new RegExp(`^(?:${source})$`));
  const matches = (text: string): boolean => patterns.some((pattern) => pattern.test(text));
  let last: { texts: readonly string[]; verdicts: boolean[] } = { texts: [], verdicts: [] };
  let pause = { untilMs: Number.NEGATIVE_INFINITY, length: 0 };
  const tooSlow = (length: number): Error =>
    new Error(
      `the regex ${sources.map(quoted).join(" or ")} takes over ${MATCH_MS_MAX} ms on ${length} characters; avoid a repeat within a repeat, as in (a+)+`,
    );
  return (texts) => {
    const isSame = (text: string, index: number): boolean => text === last.texts[index];
    if (texts.length === last.texts.length && texts.every(isSame)) return last.verdicts;
    const length = texts.reduce((sum, text) => sum + text.length, 0);
    // Much shorter values are still tried, since the time falls steeply with the length.
    if (clock.monotonicMs() < pause.untilMs && length > pause.length / 2)
      throw tooSlow(pause.length);
    try {
      last = { texts, verdicts: withinTime(() => texts.map(matches)) };
      return last.verdicts;
    } catch (error) {
      if (codeOf(error) !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw error;
      pause = { untilMs: clock.monotonicMs() + PAUSE_MS, length };
      throw tooSlow(length);
    }
  };
}
