import { z } from "zod";
import { type Path, stepsOf } from "../../../formats/payload-value.js";
import type { DcRecord } from "../../../record/record.js";
import { didYouMean } from "../../../support/did-you-mean.js";
import { BadRecordError } from "../../../support/errors.js";
import { defineMeasurement } from "../../api/measurement.js";
import { fieldPath } from "../../datasets/config.js";
import { asSample } from "../json-sample.js";
import { timerBased, topicName } from "../options.js";
import { codecOf, fieldReader, sampler } from "./messages.js";

const config = z.strictObject({
  topic: topicName.describe("The topic to sample, or a glob."),
  type: z
    .string()
    .min(1)
    .optional()
    .describe("Its message type, such as `sensor_msgs/msg/Imu`. By default, the publisher's."),
  fields: z
    .union([z.array(fieldPath), z.record(z.string().min(1), fieldPath)], {
      error: "expected a list of paths such as pose.position.x, or a map from names to paths",
    })
    .default([])
    .describe(
      "A list of paths such as `pose.position.x`, or a map from names to paths. By default, the whole message.",
    ),
  timer_based: timerBased,
});

/** A message type that lacks the path will never have it, so that is a mistake to report. */
export function checkPath(record: DcRecord, path: Path): void {
  const codec = codecOf(record);
  if (!codec?.typeAt || codec.typeAt(path)) return;
  const dotted = path.join(".");
  const hint = didYouMean(dotted, codec.fieldPaths?.() ?? []);
  throw new BadRecordError(`the messages of ${record.topic} have no field "${dotted}"${hint}`);
}

function picker(fields: z.output<typeof config>["fields"]): (record: DcRecord) => unknown {
  const chosen = Array.isArray(fields)
    ? fields.map(stepsOf).map((path) => ({ name: path.join("."), path }))
    : Object.entries(fields).map(([name, path]) => ({ name, path: stepsOf(path) }));
  if (chosen.length === 0) return (record) => asSample(record.data);
  const read = fieldReader(chosen.map(({ path }) => path));
  return (record) => {
    const values = read(record);
    const found: [string, unknown][] = [];
    for (const [index, { name, path }] of chosen.entries()) {
      if (values[index] === undefined) checkPath(record, path);
      else found.push([name, values[index]]);
    }
    return found.length > 0 ? Object.fromEntries(found) : undefined;
  };
}

export const topic = defineMeasurement({
  kind: "topic",
  description: "Chosen fields of any topic.",
  config,
  sampleSchema: { type: "object" },
  inputs: ({ topic, type }) => [type === undefined ? { topic } : { topic, type }],
  create: ({ fields, timer_based }) => sampler(timer_based, picker(fields)),
});
