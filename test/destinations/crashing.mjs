// Usage: crashing.mjs CONFIG_JSON COUNT. Emits that many Records, and dies after the first write.
import { beginCheckedBatch } from "../../dist/actors/shipper/deliver/pipeline.js";
import { createEngine } from "../../dist/index.js";
import { builtInDestinations } from "../../dist/plugins/built-in.js";

const config = JSON.parse(process.argv[2]);
const [entry] = config.destinations;
const definition = await builtInDestinations[entry.kind]();
let emitted;

async function create(...settings) {
  const inner = await definition.create(...settings);
  return {
    connect: (signal) => inner.connect?.(signal),
    async write(batch) {
      await emitted;
      const encoded = beginCheckedBatch({ destination: inner });
      encoded.add(batch.records);
      await encoded.write(batch);
      process.kill(process.pid, "SIGKILL");
    },
  };
}

const engine = await createEngine({
  ...config,
  plugins: [{ ...definition, kind: "doomed", create }],
  destinations: [{ ...entry, kind: "doomed" }],
});
await engine.start();
const length = Number(process.argv[3]);
emitted = Promise.all(Array.from({ length }, (_, n) => engine.emit("/n", { n })));
