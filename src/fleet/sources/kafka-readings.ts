import { z } from "zod";
import { defineSource, type SourceDefinition } from "../../plugins/api/source.js";
import { consumerKeys } from "../../plugins/sources/kafka/config.js";
import { createConsumer } from "../../plugins/sources/kafka/consumer.js";
import { READINGS_TOPIC } from "./names.js";
import { ReadingDecoder } from "./reading-decoder.js";

const config = z.strictObject({
  ...consumerKeys.shape,
  /** Without it only the Rules get the readings, and the log is spared them. */
  keeps_records: z.boolean(),
  defers_to: z.string().optional(),
});

/** What a fleet file's storage and detection are. Without a dead-letter topic it parks nothing. */
export const kafkaReadings: SourceDefinition<
  "kafka_readings",
  z.output<typeof config>
> = defineSource({
  kind: "kafka_readings",
  config,
  topics: () => [READINGS_TOPIC],
  async create(options, context) {
    const source = await createConsumer(options, context, {
      decoder: new ReadingDecoder(options.keeps_records, context.log),
      defersTo: options.defers_to,
      skipsMalformed: options.dead_letter_topic === undefined,
    });
    return { ...source, partitioned: true };
  },
});
