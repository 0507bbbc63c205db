/** Kinds of value that many parts of a configuration share. */
import { z } from "zod";
import { topicFault } from "../../record/record.js";
import type { Backoff } from "../../support/retry.js";

const MS_PER_UNIT: Record<string, number> = { ms: 1, s: 1e3, m: 6e4, min: 6e4, h: 36e5, d: 864e5 };

const BYTES_PER_UNIT: Record<string, number> = {
  b: 1,
  kb: 1e3,
  mb: 1e6,
  gb: 1e9,
  tb: 1e12,
  kib: 2 ** 10,
  mib: 2 ** 20,
  gib: 2 ** 30,
  tib: 2 ** 40,
};

type Quantity = z.ZodType<number, string | number>;

function quantity(units: Record<string, number>, bareUnit: string, expected: string): Quantity {
  const error = (issue: { input?: unknown }): string | undefined =>
    issue.input === undefined ? undefined : `${JSON.stringify(issue.input)} is not ${expected}`;
  return z.union([z.number(), z.string()], { error }).transform((input, context) => {
    const [, whole, amount, unit = bareUnit] =
      /^(?:(\d+)|(\d+(?:\.\d+)?) ?([a-z]+))$/.exec(String(input).trim().toLowerCase()) ?? [];
    const value = Math.round(Number(whole ?? amount) * (units[unit] ?? Number.NaN));
    if (Number.isSafeInteger(value)) return value;
    context.addIssue({ code: "custom", message: error({ input }) });
    return z.NEVER;
  });
}

/** Parses to milliseconds. Give it a default with `.prefault("10s")`. */
export const duration: Quantity = quantity(
  MS_PER_UNIT,
  "s",
  "a duration: write whole seconds, or a unit as in 500ms, 10s, 5m, 1h or 7d",
).meta({ title: "duration" });

export const positiveDuration: Quantity = duration
  .refine((ms) => ms > 0, "it must be at least 1ms")
  .meta({ title: "duration" });

/** How long to wait for the other end of a connection. */
export const timeout: z.ZodPrefault<Quantity> = duration
  .refine((ms) => ms > 0 && ms <= 86_400_000, "a timeout is above 0 and at most 1d")
  .meta({ title: "duration" })
  .prefault("30s");

/** Parses to bytes. */
export const size: Quantity = quantity(
  BYTES_PER_UNIT,
  "b",
  "a size: write bytes, or a unit as in 64KiB, 256MiB or 1GB",
).meta({ title: "size" });

export const topicPattern: z.ZodType<string, string> = z.string().superRefine((topic, context) => {
  const fault = topicFault(topic);
  if (fault) context.addIssue({ code: "custom", message: fault });
});

type Cap = z.ZodPrefault<Quantity>;

/** A quantity, or `off`, which parses to Infinity. */
export function cap(kind: Quantity, title: string, fallback: string): Cap {
  return z
    .union([z.number(), z.string()])
    .transform((input, context) => {
      if (String(input).toLowerCase() === "off") return Number.POSITIVE_INFINITY;
      const { data, error } = kind.safeParse(input);
      if (data) return data;
      const cause = error?.issues[0]?.message ?? "0 would keep nothing";
      context.addIssue({ code: "custom", message: `${cause}; "off" lifts the cap` });
      return z.NEVER;
    })
    .meta({ title: `${title} or off` })
    .prefault(fallback);
}

/** Milliseconds and bytes; Infinity where there is no cap. */
export interface Retention {
  readonly max_age: number;
  readonly max_size: number;
}

/** With neither cap, the user has allowed nothing to go, not even for a full disk. */
export function keepsAll({ max_age, max_size }: Retention): boolean {
  return max_age === Infinity && max_size === Infinity;
}

export type RetentionInput = { max_age?: string | number; max_size?: string | number };

export function retention(
  maxAge: string,
  maxSize: string,
): z.ZodPrefault<z.ZodType<Retention, RetentionInput>> {
  return z
    .strictObject({
      max_age: cap(duration, "duration", maxAge).describe("What was stored longer ago is removed."),
      max_size: cap(size, "size", maxSize).describe("Past this size the oldest is removed."),
    })
    .prefault({});
}

export type { Backoff };

export type BackoffInput = { min_backoff?: string | number; max_backoff?: string | number };

export function backoff(min: string, max: string): z.ZodPrefault<z.ZodType<Backoff, BackoffInput>> {
  return z
    .strictObject({
      min_backoff: duration.prefault(min).describe("The first wait after a failure."),
      max_backoff: duration.prefault(max).describe("The waits double up to this."),
    })
    .refine((waits) => waits.min_backoff > 0 && waits.min_backoff <= waits.max_backoff, {
      error: "min_backoff must be above 0 and at most max_backoff",
    })
    .prefault({});
}
