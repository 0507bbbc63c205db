import { randomUUID } from "node:crypto";
import { z } from "zod";
import { defineMeasurement } from "../api/measurement.js";
import { COUNT, NUMBER, objectOf, TEXT } from "./sample-schema.js";

const NS_PER_S = 1_000_000_000n;

export const flushEvent = defineMeasurement({
  kind: "flush_event",
  description: "Names a new incident. With Conditions, and `/dc/flush` as its topic, a trigger.",
  config: z.strictObject({}),
  sampleSchema: objectOf({ incident_id: TEXT, stamp: objectOf({ sec: NUMBER, nanosec: COUNT }) }),
  create: (_, { now }) => ({
    sample() {
      const time = now();
      const stamp = { sec: Number(time / NS_PER_S), nanosec: Number(time % NS_PER_S) };
      return { incident_id: randomUUID(), stamp };
    },
  }),
});
