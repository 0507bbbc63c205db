import { z } from "zod";
import type { DcRecord } from "../../../record/record.js";
import { defineMeasurement } from "../../api/measurement.js";
import { topicName } from "../options.js";
import { AMOUNT, COUNT, FLAG, NUMBER, objectOf, oneOf, PERCENT, TEXT } from "../sample-schema.js";
import { ChargeHistory, roundFloat32 } from "./charge-history.js";
import { fieldReader, newestPerTick, unexpected } from "./messages.js";

// The constants of sensor_msgs/BatteryState by value, under DC's names.
const STATUSES = ["unknown", "charging", "discharging", "not_charging", "full"];
const TECHNOLOGIES = ["unknown", "nimh", "lion", "lipo", "life", "nicd", "limn", "ternary", "vrla"];
const HEALTHS = [
  "unknown",
  "good",
  "overheat",
  "dead",
  "overvoltage",
  "unspecified_failure",
  "cold",
  "watchdog_timer_expire",
  "safety_timer_expire",
];

const READINGS = ["voltage", "current", "charge", "capacity", "design_capacity", "temperature"];

const readCharge = fieldReader([["power_supply_status"], ["percentage"], ["voltage"]]);

/** A pack sends NaN for what it does not measure. */
function measured(value: unknown, scale: number = 1): number | undefined {
  return typeof value === "number" && Number.isFinite(value)
    ? roundFloat32(value * scale)
    : undefined;
}

function nameOf(code: unknown, names: readonly string[]): string {
  return (typeof code === "number" && names[code]) || "unknown";
}

function withoutGaps(fields: object): object {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined));
}

function stateOf(record: DcRecord, scale: number, history: ChargeHistory): object {
  const pack = record.data as Record<string, unknown>;
  const [capacity, designed] = [measured(pack.capacity), measured(pack.design_capacity)];
  const hasHealth = capacity !== undefined && designed !== undefined && designed > 0;
  const { power_supply_health: health, power_supply_technology: technology } = pack;
  return withoutGaps({
    event: "sample",
    power_supply_status: nameOf(pack.power_supply_status, STATUSES),
    percentage: measured(pack.percentage, scale),
    ...Object.fromEntries(READINGS.map((name) => [name, measured(pack[name])])),
    health_percentage: hasHealth ? roundFloat32((100 * capacity) / designed) : undefined,
    present: pack.present,
    power_supply_health: health ? nameOf(health, HEALTHS) : undefined,
    power_supply_technology: technology ? nameOf(technology, TECHNOLOGIES) : undefined,
    location: pack.location || undefined,
    serial_number: pack.serial_number || undefined,
    completed_cycles: history.completedCycles,
    session_id: history.sessionId,
  });
}

const sampleSchema = objectOf(
  { event: oneOf(["sample", "charge_session_start", "charge_session_end"]) },
  {
    power_supply_status: oneOf(STATUSES),
    percentage: PERCENT,
    ...Object.fromEntries(READINGS.map((name) => [name, NUMBER])),
    health_percentage: AMOUNT,
    present: FLAG,
    power_supply_health: oneOf(HEALTHS),
    power_supply_technology: oneOf(TECHNOLOGIES),
    location: TEXT,
    serial_number: TEXT,
    completed_cycles: COUNT,
    session_id: COUNT,
    discharge_depth_percent: AMOUNT,
    duration_sec: AMOUNT,
    start_percentage: PERCENT,
    end_percentage: PERCENT,
    charged_percent: NUMBER,
  },
);

export const battery = defineMeasurement({
  kind: "battery",
  description: "The state of one battery pack, and the start and end of each charging session.",
  config: z.strictObject({
    topic: topicName.default("/battery_state").describe("A topic of BatteryState."),
    percentage_scale: z
      .number()
      .positive()
      .default(100)
      .describe("Multiplies the message's `percentage`. Use 1 for a driver that sends 0 to 100."),
  }),
  sampleSchema,
  inputs: ({ topic }) => [{ topic, type: "sensor_msgs/msg/BatteryState" }],
  create({ percentage_scale: scale }) {
    const history = new ChargeHistory();
    const newest = newestPerTick((record) => stateOf(record, scale, history));
    return {
      sample: newest.sample,
      // A session can start and end between two ticks, so each message's charge is read.
      receive(record, publish) {
        const fields = readCharge(record);
        if (fields.every((field) => field === undefined))
          throw unexpected(record, "a BatteryState");
        const [status, percentage] = [nameOf(fields[0], STATUSES), measured(fields[1], scale)];
        const event = history.note(record.time, status, percentage);
        newest.receive(record, publish);
        if (event) publish(withoutGaps(event));
      },
    };
  },
});
