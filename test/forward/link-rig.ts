/** A server and its robots, each with a link of its own. */
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { openFleetStore } from "../../src/plugins/fleet-store.js";
import { newToken } from "../../src/protocols/forward/token.js";
import { TokenStore } from "../../src/storage/tokens.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { configFor, memoryStore, started } from "../support/rig.js";
import { openBadLink } from "./bad-link.js";

/** The fleet store of a data folder, as a command opens it. */
export const storeOf = (dataDir) => openFleetStore({ dataDir, visitor: true });

export async function startHub(options = { tokens: true }, rest = {}, runtime = {}) {
  const [dir, port, store] = [join(scratch(), "data"), await freePort(), memoryStore()];
  const sources = [
    { id: "in", kind: "forward", config: { listen: `127.0.0.1:${port}`, ...options } },
  ];
  const shipper = { commit_interval: "20ms" };
  const config = configFor(dir, [store], { origin: "server", sources, shipper, ...rest });
  const hub = {
    ...{ dir, port, config, address: `127.0.0.1:${port}` },
    engine: await started(config, runtime),
    fleet: await storeOf(dir),
    on: (topic) => store.records.filter((record) => record.topic === topic),
    health: (robot) => hub.on("/dc/health").findLast(({ origin }) => origin === robot)?.data,
    counts: async () => (await hub.engine.status()).sources.in,
    async enroll(robot) {
      const { token, ...key } = newToken();
      const tokens = new TokenStore(dir);
      await tokens.enroll(robot, key, { time: new Date().toISOString() });
      tokens.close();
      return token;
    },
    async restart() {
      await hub.engine.stop();
      hub.engine = await started(config, runtime);
    },
  };
  return hub;
}

/** `uplink` has the keys of the Destination's entry, and `runtime` replaces parts of the world. */
export async function startRobot(hub, options = {}, { badness, uplink, runtime, ...rest } = {}) {
  const link = await openBadLink(hub.port, badness);
  onTestFinished(() => link.close());
  const dir = join(scratch(), "data");
  const own = {
    address: link.address,
    batch_interval: "20ms",
    health_interval: "200ms",
    ...options,
  };
  const config = configFor(dir, [], {
    ...{ origin: "r17", shutdown_timeout: "200ms", shipper: { commit_interval: "20ms" } },
    destinations: [{ id: "uplink", kind: "forward", inputs: ["/**"], ...uplink, config: own }],
    ...rest,
  });
  const robot = {
    ...{ dir, link, config },
    engine: await started(config, runtime),
    fleet: await storeOf(dir),
    counts: async () => (await robot.engine.status()).destinations.uplink,
    /** Odometry at that place, which reports no speed. */
    at: (x, emitOptions) =>
      robot.engine.emit("/odom", { pose: { pose: { position: { x, y: 0 } } } }, emitOptions),
    async restart() {
      await robot.engine.stop();
      robot.engine = await started(config, runtime);
    },
  };
  return robot;
}
