/** The forms of what a robot and its server send each other. Each end checks what it is sent. */
import { z } from "zod";
import { ALERT_STATUSES, NOTE_LENGTH_MAX } from "../../record/alert.js";
import type { FetchContents } from "../../record/fetch.js";
import { HEALTH_LIST_MAX, type HealthReport } from "../../record/health.js";
import {
  type HistoryTimeline,
  TIMELINE_SPANS_MAX,
  TIMELINE_TOPICS_MAX,
} from "../../record/history.js";
import type { RemoteAlert } from "../../storage/alerts/types.js";

/** In one request. */
export const JOINED_ALERTS_MAX = 100;

/** Of each list in a fetch's answer. */
export const FETCH_LIST_MAX = 256;

/** Of one read of a fetch's file. */
export const READ_BYTES_MAX: number = 256 * 1024;

const name = z.string().min(1).max(1024);
const amount = z.number().min(0);
const time = z.iso.datetime({ precision: 6 });

export const alertNote: z.ZodType<string> = z.string().max(NOTE_LENGTH_MAX);

export const healthReport: z.ZodType<HealthReport> = z.object({
  version: z.string().max(64),
  uptime_s: amount,
  interval_s: amount.max(3600),
  backlog: z.object({ records: amount, age_s: amount }),
  losses: z
    .record(z.string().max(128), amount)
    .refine((losses) => Object.keys(losses).length <= HEALTH_LIST_MAX, "there are too many"),
  disk_free_bytes: amount.nullable(),
  history: z.object({ start: time, end: time }).nullable(),
  clock_offset_s: z.number().nullable(),
  pose: z
    .object({ x: z.number(), y: z.number(), yaw: z.number(), speed: z.number(), age_s: amount })
    .nullable(),
  rules: z.array(name).max(HEALTH_LIST_MAX).readonly().optional(),
  alerts: z
    .array(z.object({ type: name, severity: z.string().max(64), status: z.enum(ALERT_STATUSES) }))
    .max(HEALTH_LIST_MAX)
    .readonly()
    .nullable(),
});

export const remoteAlert: z.ZodType<RemoteAlert> = z
  .object({
    id: z.int(),
    robot_id: name,
    alert_type: name,
    severity: z.string().max(64),
    pos_x: z.number().nullable(),
    pos_y: z.number().nullable(),
    status: z.enum(ALERT_STATUSES),
    created_at: time,
    acknowledged_at: time.nullable(),
    resolved_at: time.nullable(),
    recovered_at: time.nullable(),
    message: z.string().max(4096).nullable(),
    acknowledged_note: alertNote.optional(),
    resolved_note: alertNote.optional(),
  })
  .refine(({ status, resolved_at }) => (status === "resolved") === (resolved_at !== null), {
    error: "a resolved Alert has a resolved_at, and no other has",
  });

export const historyTimeline: z.ZodType<HistoryTimeline> = z.object({
  topics: z
    .array(
      z.object({
        topic: name,
        records: amount,
        bytes: amount,
        spans: z
          .array(z.tuple([z.number(), z.number()]).readonly())
          .max(TIMELINE_SPANS_MAX)
          .readonly(),
      }),
    )
    .max(TIMELINE_TOPICS_MAX)
    .readonly(),
  unlisted: amount,
});

/** It becomes the name of a file on the robot. */
export const fetchKey: z.ZodType<string> = z.string().regex(/^[0-9a-f]{16}$/);

export type FetchAnswer =
  | { readonly refused: string }
  | { readonly bytes: number; readonly sha256: string; readonly contents: FetchContents };

const exactTime = z.string().max(40);

function listOf<Item>(item: z.ZodType<Item>): z.ZodType<readonly Item[]> {
  return z.array(item).max(FETCH_LIST_MAX).readonly();
}

export const fetchAnswer: z.ZodType<FetchAnswer> = z.union([
  z.object({ refused: z.string().max(1024) }),
  z.object({
    bytes: z.int().positive(),
    sha256: z.string().regex(/^[0-9a-f]{64}$/),
    contents: z.object({
      messages: amount,
      topics: listOf(z.object({ topic: name, messages: amount })),
      first_time: exactTime.nullable(),
      last_time: exactTime.nullable(),
      missing: listOf(z.object({ cause: z.string().max(64), message: z.string().max(2048) })),
      available: listOf(z.object({ start: exactTime, end: exactTime })),
    }),
  }),
]);
