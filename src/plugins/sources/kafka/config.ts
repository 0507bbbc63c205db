import { z } from "zod";
import { clusterKeys, kafkaTopic, readingKeys } from "../../destinations/kafka/keys.js";

/** The keys that every reader of a topic has. */
export const consumerKeys = z.strictObject({
  ...clusterKeys.shape,
  topic: kafkaTopic.describe("The Kafka topic. It is created if it is missing."),
  group: z
    .string()
    .min(1)
    .max(255)
    .optional()
    .describe("The consumer group, whose members share the partitions. By default, the `id`."),
  ...readingKeys.shape,
  commit: z
    .enum(["logged", "delivered"])
    .default("logged")
    .describe("Whether an offset waits for the log's fsync, or for the Destinations too."),
  dead_letter_topic: kafkaTopic
    .optional()
    .describe("Gets each malformed message with the reason. They are parked here in any case."),
});

export type KafkaSourceConfig = z.output<typeof consumerKeys>;
