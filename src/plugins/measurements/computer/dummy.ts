import { z } from "zod";
import { messageOf } from "../../../support/errors.js";
import { defineMeasurement } from "../../api/measurement.js";
import { parseSample } from "../json-sample.js";

const json = z.string().superRefine((text, context) => {
  try {
    parseSample(text);
  } catch (error) {
    context.addIssue({ code: "custom", message: messageOf(error) });
  }
});

export const dummy = defineMeasurement({
  kind: "dummy",
  description: "The same sample at every tick, to try a pipeline with.",
  config: z.strictObject({
    record: json.default('{"message":"Hello from ROS 2 DC"}').describe("The sample, as JSON text."),
  }),
  sampleSchema: { type: "object" },
  create: ({ record }) => ({ sample: () => parseSample(record) }),
});
