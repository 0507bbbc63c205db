import { z } from "zod";
import type { DcRecord } from "../../../record/record.js";
import { BadRecordError } from "../../../support/errors.js";
import { defineMeasurement } from "../../api/measurement.js";
import { topicName, word } from "../options.js";
import { listOf, objectOf, TEXT } from "../sample-schema.js";
import { fieldReader, unexpected } from "./messages.js";

export const LEVELS = ["OK", "WARN", "ERROR", "STALE"] as const;

/** A large robot has some hundreds. A driver that puts a counter in the name has no end of them. */
export const COMPONENTS_MAX = 4096;

interface Status {
  readonly name: string;
  readonly level: number;
  readonly message?: string;
  readonly hardware_id?: string;
  readonly values?: readonly { readonly key: string; readonly value: string }[];
}

const readStatuses = fieldReader([["status"]]);

function isStatus(value: Partial<Status> | null): value is Status {
  const { name, level, values = [] } = value ?? {};
  const hasPairs = Array.isArray(values) && values.every((pair) => typeof pair?.key === "string");
  return typeof name === "string" && typeof level === "number" && hasPairs;
}

/** Throws `BadRecordError`. */
export function statusesOf(record: DcRecord): readonly Status[] {
  const [statuses] = readStatuses(record);
  if (Array.isArray(statuses) && statuses.every(isStatus)) return statuses;
  throw unexpected(record, "a DiagnosticArray");
}

/**
 * The newest status of each component since the last tick. Many nodes share the topic, so the
 * newest message alone would miss most of them. Components keep their order from tick to tick.
 */
class DiagnosticsTable {
  readonly #newest = new Map<string, Status | undefined>();
  #waiting = 0;

  /** False when the table is full. */
  put(status: Status): boolean {
    const key = JSON.stringify([status.name, status.hardware_id]);
    if (!this.#newest.get(key)) {
      if (this.#waiting === COMPONENTS_MAX) return false;
      this.#waiting++;
    }
    this.#newest.set(key, status);
    return true;
  }

  take(): Status[] {
    const statuses = Array.from(this.#newest.values()).filter((status) => status !== undefined);
    if (this.#newest.size >= COMPONENTS_MAX) this.#newest.clear();
    for (const key of this.#newest.keys()) this.#newest.set(key, undefined);
    this.#waiting = 0;
    return statuses;
  }
}

function reportOf({ name, message = "", hardware_id = "", level, values = [] }: Status): object {
  const pairs = Object.fromEntries(values.map(({ key, value }) => [key, value]));
  return { name, message, hardware_id, level, values: pairs };
}

const STATUS = objectOf({
  name: TEXT,
  message: TEXT,
  hardware_id: TEXT,
  level: { type: "integer", minimum: 0, maximum: LEVELS.length - 1 },
  values: { type: "object" },
});

export const diagnostics = defineMeasurement({
  kind: "diagnostics",
  description: "What the robot's drivers report about their health.",
  config: z.strictObject({
    topic: topicName.default("/diagnostics").describe("A topic of DiagnosticArray."),
    level_threshold: word(LEVELS).default("OK").describe("The lowest level to report."),
    names: z
      .array(z.string())
      .default([])
      .describe("Report only the statuses with these names. By default, all."),
  }),
  sampleSchema: objectOf({ statuses: listOf(STATUS) }),
  inputs: ({ topic }) => [{ topic, type: "diagnostic_msgs/msg/DiagnosticArray" }],
  create(config) {
    const [lowest, names] = [LEVELS.indexOf(config.level_threshold), new Set(config.names)];
    const isWanted = ({ name, level }: Status): boolean =>
      level >= lowest && (names.size === 0 || names.has(name));
    const board = new DiagnosticsTable();
    return {
      receive(record) {
        const wanted = statusesOf(record).filter(isWanted);
        const left = wanted.filter((status) => !board.put(status)).length;
        if (left === 0) return;
        throw new BadRecordError(
          `${record.topic} named over ${COMPONENTS_MAX} components in one interval; ${left} statuses are left out`,
        );
      },
      sample() {
        const statuses = board.take().map(reportOf);
        return statuses.length > 0 ? { statuses } : undefined;
      },
    };
  },
});
