import { z } from "zod";
import { isGlob } from "../../../record/record.js";
import { topicPattern } from "../../api/options.js";
import { defineSource, type SourceDefinition } from "../../api/source.js";
import { consumerKeys } from "./config.js";
import { createConsumer } from "./consumer.js";
import { JsonDecoder } from "./json-decoder.js";

const config = z
  .strictObject({
    ...consumerKeys.shape,
    value: z
      .enum(["payload", "record"])
      .default("payload")
      .describe("Any JSON, or a whole Record as the `kafka` Destination writes it."),
    record_topic: topicPattern
      .refine((topic) => !isGlob(topic), "Records have one topic, not a glob")
      .optional()
      .describe("The Records' topic. By default a whole Record's own, or `/` and `topic`."),
  })
  .refine(({ topic, dead_letter_topic }) => topic !== dead_letter_topic, {
    path: ["dead_letter_topic"],
    error: "malformed messages would be read again without end: name another topic",
  });

type Config = z.output<typeof config>;

export const kafkaSource: SourceDefinition<"kafka", Config, z.input<typeof config>> = defineSource({
  kind: "kafka",
  description: "JSON messages of a Kafka topic, as a member of a consumer group.",
  config,
  topics: ({ value, topic, record_topic }) =>
    value === "record" && !record_topic ? undefined : [record_topic ?? `/${topic}`],
  create(options, context) {
    const { value, topic, record_topic } = options;
    const settings = { value, topic: record_topic, fallbackTopic: `/${topic}` };
    return createConsumer(options, context, { decoder: new JsonDecoder(settings, context.clock) });
  },
});
