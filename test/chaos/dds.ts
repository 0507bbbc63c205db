/** Real DDS nodes: two that number their messages, and a camera that is killed and started again. */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { networkInterfaces } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { onTestFinished } from "vitest";
import { startNode } from "../servers/dds-rig.js";
import { freeze } from "./faults.js";
import { CAMERA } from "./world.js";

const HZ = 20;
const NUMBERED = ["jazzy", "cyclone"];

/** The run's own network, in the form of a test host. */
const here = {
  spawn(program, args) {
    const child = spawn(program, args, { env: { PATH: process.env.PATH, HOME: process.env.HOME } });
    onTestFinished(() => void child.kill("SIGKILL"));
    return child;
  },
};

/** Drops a fifth of the packets that the nftables expression matches. */
export async function losePackets(table, match, ms) {
  const nft = (script) => execFileSync("nft", [script]);
  nft(`add table ip ${table}; add chain ip ${table} in { type filter hook input priority 0; }
    add rule ip ${table} in ${match} numgen random mod 5 == 0 drop`);
  await sleep(ms);
  nft(`delete table ip ${table}`);
}

async function numberedPublisher(kind) {
  const [node, topic] = [startNode(here, kind, { name: kind }), `/dds/${kind}`];
  await node("advertise", { topic });
  const publisher = {
    ...{ source: kind, topic, published: 0, pids: () => [node.child.pid] },
    async send() {
      await node("count", { topics: [topic], times: HZ / 4, hz: HZ });
      publisher.published += HZ / 4;
    },
  };
  return publisher;
}

/** Images of noise, at 100 KB/s. */
async function startCamera() {
  const node = startNode(here, "kilted", { name: CAMERA.source });
  await node("advertise", { topic: CAMERA.topic, type: "sensor_msgs/msg/Image" });
  await node("stream", { topic: CAMERA.topic, hz: 5, size: 20_000 });
  return node.child;
}

export async function ddsPart({ config, publishers }) {
  if (Object.keys(networkInterfaces()).some((name) => name !== "lo")) {
    throw new Error("DDS needs a network of its own: start this with npm run test:chaos");
  }
  const numbered = await Promise.all(NUMBERED.map(numberedPublisher));
  let camera = await startCamera();
  publishers.push(...numbered);
  for (const { source, topic } of [...numbered, CAMERA]) {
    config.sources.push({ id: source, kind: "ros2_live", config: { topics: [{ name: topic }] } });
  }
  const faults = {
    ...Object.fromEntries(
      numbered.map(({ source, pids }) => [`freeze ${source}`, (ms) => freeze(pids, ms)]),
    ),
    async "kill camera"(ms) {
      camera.kill("SIGKILL");
      await Promise.all([once(camera, "close"), sleep(ms / 2)]);
      camera = await startCamera();
    },
    "lose datagrams": (ms) => losePackets("dds", "meta l4proto udp", ms),
  };
  return { faults, quiet: () => camera.kill("SIGKILL") };
}
