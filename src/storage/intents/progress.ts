/** How far an intent has come. Losing it costs a repeated upload, and nothing else. */
import { z } from "zod";
import { FILE_OUTCOMES } from "../../record/files.js";

const stateSchema = z.object({
  /** Absent while the File is still to be sent. */
  outcome: z.enum(FILE_OUTCOMES).optional(),
  cause: z.string().optional(),
  error: z.string().optional(),
  remote_path: z.string().optional(),
  size: z.number().optional(),
  /** Of the content that was sent. */
  fingerprint: z.string().optional(),
  /** What was sent is not the version that the Record named. */
  changed: z.boolean().optional(),
  /** Whether the File is on disk, where the outcome does not say. */
  kept: z.boolean().optional(),
  /** The Shipper has acknowledged the outcome. */
  reported: z.boolean().optional(),
  mismatches: z.number().optional(),
  /** An unfinished multipart upload. */
  multipart: z
    .object({ id: z.string(), key: z.string(), part_bytes: z.number(), fingerprint: z.string() })
    .optional(),
});

export const progressSchema = z.object({
  version: z.literal(1),
  /** One for each target of each File, in the intent's order. */
  targets: z.array(stateSchema),
  /** The group has been reported as complete. */
  complete: z.boolean(),
  /** By index: the Files that are to be deleted, and may be gone already. */
  deleting: z.array(z.number()),
});

export type TargetState = z.output<typeof stateSchema>;
export type Multipart = NonNullable<TargetState["multipart"]>;
export type Progress = z.output<typeof progressSchema>;
