/** `emit-process.ts BUILD DIR` runs one build's library. Each message asks for that many Records. */
import { join } from "node:path";
import { latenciesOf, startEngine } from "./emit.js";
import { cpuSeconds } from "./measure.js";
import { odometryReading } from "./readings.js";

const [build = "", dir = ""] = process.argv.slice(2);
const engine = await startEngine(dir, join(build, "dist/index.js"));
let emitted = 0;
const emit = (): Promise<void> => engine.emit("/odom", odometryReading(emitted++));

process.on("message", async (records: number) => {
  const cpuBefore = cpuSeconds();
  const latencies = await latenciesOf(emit, records);
  process.send?.({
    "p99 ms": latencies[Math.floor(0.99 * records)],
    "p50 ms": latencies[Math.floor(0.5 * records)],
    "CPU µs a Record": ((cpuSeconds() - cpuBefore) * 1e6) / records,
  });
});
process.on("disconnect", () => engine.stop());
process.send?.({});
