import { ReadingParser } from "../../formats/json/reading.js";
import {
  type DeadRecord,
  defineSource,
  type SourceBatch,
  type SourceDefinition,
} from "../../plugins/api/source.js";
import type { Reading } from "../../record/reading.js";
import type { Channel, RawRecord } from "../../record/record.js";
import { messageOf } from "../../support/errors.js";
import { READINGS_TOPIC } from "../sources/names.js";
import type { MockFleet } from "./mock-fleet.js";

/** The mock's messages without Kafka in between. They are checked as if they came from there. */
export function mockReadings(fleet: MockFleet): SourceDefinition<"mock_readings"> {
  return defineSource({
    kind: "mock_readings",
    topics: () => [READINGS_TOPIC],
    create: (_config, { clock }) => ({
      async *read(signal: AbortSignal): AsyncGenerator<SourceBatch> {
        const parser = new ReadingParser();
        const channels = new Map<string, Channel>();
        for await (const messages of fleet.paced(clock, signal)) {
          const [records, readings, dead]: [RawRecord[], Reading[], DeadRecord[]] = [[], [], []];
          for (const { robot: origin, value } of messages) {
            const channel = channels.get(origin) ?? {
              topic: READINGS_TOPIC,
              encoding: "json",
              origin,
            };
            channels.set(origin, channel);
            const payload = Buffer.from(value);
            try {
              readings.push(parser.read(payload));
              records.push({ channel, time: parser.time.ns, payload });
            } catch (error) {
              const record = { channel, time: clock.wallNs(), payload };
              dead.push({ record, cause: "malformed", reason: messageOf(error) });
            }
          }
          yield { records, readings, dead };
        }
      },
    }),
  });
}
