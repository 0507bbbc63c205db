import { z } from "zod";
import type { DcRecord } from "../../../record/record.js";
import { defineMeasurement } from "../../api/measurement.js";
import { asSample, isObject, parseSample } from "../json-sample.js";
import { timerBased, topicName } from "../options.js";
import { codecOf, sampler, unexpected } from "./messages.js";

const ENVELOPE_KEYS: ReadonlySet<string> = new Set(["header", "data", "group_key", "incident_id"]);

/** Without a message type, only its keys tell a StringStamped from a value that has `data`. */
function isEnvelope(value: Record<string, unknown>): boolean {
  const keys = Object.keys(value);
  return keys.length > 1 && keys.every((key) => ENVELOPE_KEYS.has(key));
}

function contentOf(record: DcRecord): object | undefined {
  const message = record.data;
  const isTyped = codecOf(record)?.typeAt !== undefined;
  if (isObject(message) && typeof message.data === "string" && (isTyped || isEnvelope(message))) {
    const [sample, { incident_id }] = [parseSample(message.data), message];
    return sample && incident_id ? { ...sample, incident_id } : sample;
  }
  if (isTyped) throw unexpected(record, 'a StringStamped: it has no text in "data"');
  return asSample(message);
}

export const stringStamped = defineMeasurement({
  kind: "string_stamped",
  description: "The JSON that another node publishes as a StringStamped.",
  config: z.strictObject({
    topic: topicName.describe("A topic of StringStamped, or of Records that are values already."),
    timer_based: timerBased,
  }),
  sampleSchema: { type: "object" },
  inputs: ({ topic }) => [{ topic, type: "dc_interfaces/msg/StringStamped" }],
  create: ({ timer_based }) => sampler(timer_based, contentOf),
});
