import { z } from "zod";
import { type Address, address } from "../plugins/api/endpoint.js";
import {
  type Backoff,
  backoff,
  duration,
  type Retention,
  retention,
  size,
  topicPattern,
} from "../plugins/api/options.js";
import { ALERTS_TOPIC } from "../record/alert.js";
import { FILES_TOPIC } from "../record/files.js";
import { entryId } from "./id.js";
import { DEFAULT_VECTOR_ADDRESS, type VectorSettings, vectorKeys } from "./vector/keys.js";

/** A block has to fit in it several times. */
const LANE_BYTES_MIN = 4096;
const ALERTS_LANE_BYTES: number = 16 * 1024 * 1024;

const MODES = ["inline", "child", "external", "vector"] as const;

export interface LaneSettings {
  readonly id: string;
  readonly topics: readonly string[];
  readonly max_size: number;
  readonly when_full: "block" | "drop_oldest";
  readonly priority: number;
}

/** Durations are in milliseconds, and sizes in bytes. */
export interface ShipperSettings {
  readonly mode: (typeof MODES)[number];
  readonly address?: Address;
  readonly vector: VectorSettings;
  readonly heartbeat_timeout: number;
  readonly data_dir: string;
  readonly group?: string;
  readonly commit_interval: number;
  readonly min_free: number;
  /** A topic belongs to the first that lists it. The last takes every topic. */
  readonly lanes: readonly LaneSettings[];
  readonly retry: Backoff;
  readonly dead_letters: { readonly retention: Retention };
}

const laneSize = size.refine((bytes) => bytes >= LANE_BYTES_MIN, "a lane needs at least 4KiB");
const whenFull = z.enum(["block", "drop_oldest"]);

const lane = z.strictObject({
  id: entryId.describe("Names the lane's folder. `alerts` and `default` change the built-in ones."),
  topics: z.array(topicPattern).optional().describe("The topics or globs that it takes."),
  max_size: laneSize.optional().describe("By default, the Shipper's."),
  when_full: whenFull.optional().describe("By default, the Shipper's."),
  priority: z.int().optional().describe("A higher one is delivered first. By default, 0."),
});

export const shipperKeys = z.strictObject({
  mode: z
    .enum(MODES)
    .default("inline")
    .describe("In this process, in a child, in a process that someone else runs, or Vector."),
  address: address(DEFAULT_VECTOR_ADDRESS.port)
    .optional()
    .describe("For `external` and `vector`: where that Shipper listens for Forward."),
  vector: vectorKeys.prefault({}).describe("For `mode: vector` and `render vector`."),
  heartbeat_timeout: duration
    .refine((ms) => ms >= 1000, "a heartbeat comes once a second")
    .prefault("10s")
    .describe("A child process that is silent for this long is killed and started again."),
  data_dir: z.string().min(1).optional().describe("The data folder. By default, `./dc-data`."),
  group: z
    .string()
    .regex(/^[^-:\s][^:]*$/, "expected a group's name or number")
    .optional()
    .describe("A Unix group, by name or number, that may read the data folder. By default, none."),
  max_size: laneSize
    .prefault("1GiB")
    .describe("What may wait for one Destination, in a lane that names no size."),
  when_full: whenFull
    .default("block")
    .describe("Whether a full backlog keeps its oldest Records, or its newest."),
  commit_interval: duration
    .prefault("500ms")
    .describe("How long a Record that nobody waits for may go without an fsync."),
  min_free: size
    .prefault("64MiB")
    .describe("What stays free on the disk. Old data yields to it first."),
  lanes: z.array(lane).default([]).describe("Parts of the log with their own limits."),
  retry: backoff("250ms", "30s").describe("The waits between attempts at a Destination."),
  dead_letters: z
    .strictObject({ retention: retention("30d", "256MiB").describe("Bounds the dead letters.") })
    .prefault({})
    .describe("The Records that are parked."),
});

/** Whether the Destinations are written to by a Forward server, and not by a Shipper of ours. */
export function shipsOverForward({ mode, address }: ShipperSettings): boolean {
  return mode === "vector" || (mode === "external" && address !== undefined);
}

export function forwardServerOf({ address }: ShipperSettings): Address {
  return address ?? DEFAULT_VECTOR_ADDRESS;
}

type ShipperKeys = z.output<typeof shipperKeys>;

export function refuseIdleLanes({ lanes }: ShipperKeys, context: z.RefinementCtx): void {
  for (const [index, { id, topics }] of lanes.entries()) {
    const refuse = (message: string): void =>
      context.addIssue({ code: "custom", path: ["lanes", index, "topics"], message });
    if (id === "default" && topics) refuse("the default lane takes every topic that is left");
    else if (id !== "default" && id !== "alerts" && !topics?.length) refuse("a lane needs topics");
  }
}

export function lanesOf({ lanes, max_size, when_full }: ShipperKeys): LaneSettings[] {
  const usual = { topics: ["/**"], max_size, when_full, priority: 0 };
  const alerts = {
    ...usual,
    topics: [ALERTS_TOPIC, FILES_TOPIC],
    max_size: Math.min(max_size, ALERTS_LANE_BYTES),
    priority: 100,
  };
  const ids = lanes.map(({ id }) => id).filter((id) => id !== "alerts" && id !== "default");
  // Before the user's own, so that a lane for "/dc/**" does not put Alerts behind its backlog.
  return ["alerts", ...ids, "default"].map((id) => {
    const given = lanes.find((lane) => lane.id === id);
    const base = id === "alerts" ? alerts : usual;
    return {
      id,
      topics: given?.topics ?? base.topics,
      max_size: given?.max_size ?? base.max_size,
      when_full: given?.when_full ?? base.when_full,
      priority: given?.priority ?? base.priority,
    };
  });
}
