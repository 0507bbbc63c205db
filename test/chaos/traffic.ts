/** What goes in: ROS publishers, Forward senders that keep their acknowledgements, and Files. */
import { createHash, randomBytes } from "node:crypto";
import { renameSync, utimesSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pack, UnpackrStream } from "msgpackr";
import { onTestFinished } from "vitest";
import { startPeer } from "../servers/zenoh-rig.js";
import { range } from "../support/basics.js";

const LIVE_HZ = 40;
const FRAME_MS = 200;
const FILE_MS = 1500;
const WINDOW = 16;
export const SENT_TIME_S = 1_700_000_000;

export const digest = (bytes) => createHash("sha256").update(bytes).digest("hex");

/** It never sends a frame again, so whatever is stored twice is the engine's doing. */
function forwardSender(port, frames) {
  let socket;
  const waiting = new Map();
  function open() {
    socket = connect(port, "127.0.0.1").on("error", () => {});
    socket.on("close", () => waiting.clear());
    socket.pipe(new UnpackrStream({ mapsAsObjects: true })).on("data", ({ ack }) => {
      const frame = frames[Number(ack)];
      frame.acknowledged = true;
      waiting.delete(ack);
    });
  }
  onTestFinished(() => void socket?.destroy());
  return {
    isFree() {
      if (!socket || socket.closed) open();
      return socket.readyState === "open" && waiting.size < WINDOW;
    },
    isIdle: () => waiting.size === 0,
    send(tag, values) {
      const [chunk, frame] = [String(frames.length), { values, acknowledged: false }];
      frames.push(frame);
      waiting.set(chunk, frame);
      socket.write(pack([tag, values.map((value) => [SENT_TIME_S, value]), { chunk }]));
    },
  };
}

/** A publisher numbers its messages. Each `send` takes a quarter of a second. */
async function zenohPublisher(router) {
  const [peer, topic] = [startPeer(`tcp/127.0.0.1:${router.port}`), "/live"];
  const advertised = await peer("advertise", { domain: 0, topic, blocking: false });
  const publisher = {
    ...{ source: "ros", topic, published: 0 },
    async send() {
      publisher.published = await peer("send", {
        ...advertised,
        count: LIVE_HZ / 4,
        rate: LIVE_HZ,
      });
    },
  };
  return publisher;
}

export async function startTraffic({ dir, forwardPort, robot, servers, publishers }, dice) {
  const traffic = { frames: [], files: new Map() };
  publishers.push(await zenohPublisher(servers.router));
  const [plain, naming] = range(2).map(() => forwardSender(forwardPort, traffic.frames));
  let keys = 0;
  let isOn = true;

  function sendFrame() {
    if (!plain.isFree()) return;
    const value = () => ({
      key: keys++,
      text: `é"\n${randomBytes(dice.int(1, 150)).toString("hex")}`,
    });
    plain.send("sent", range(dice.int(1, 7)).map(value));
  }
  function makeFile(folder) {
    const [name, isLarge] = [`${traffic.files.size}.bin`, traffic.files.size % 40 === 5];
    const bytes = randomBytes(dice.int(0, 200_000) + (isLarge ? 6 * 2 ** 20 : 0));
    const draft = join(dir, "draft");
    writeFileSync(draft, bytes);
    utimesSync(draft, robot.clock.now(), robot.clock.now());
    renameSync(draft, join(dir, folder, name));
    const path = `${folder}/${name}`;
    traffic.files.set(`r17/${path}`, { folder, path, digest: digest(bytes) });
    return path;
  }
  function sendFile() {
    if (dice.int(0, 1) === 0) makeFile("dropped");
    else if (naming.isFree()) {
      naming.send("named", [{ key: keys++, local_paths: { file: makeFile("named") } }]);
    }
  }
  async function repeat(step, pauseMs) {
    while (isOn) await Promise.all([step(), sleep(pauseMs)]);
  }

  const loops = Promise.all([
    ...publishers.map(({ send }) => repeat(send, 250)),
    repeat(sendFrame, FRAME_MS),
    repeat(sendFile, FILE_MS),
  ]);
  const stop = () => {
    isOn = false;
    return loops;
  };
  onTestFinished(async () => void (await stop()));
  return Object.assign(traffic, {
    stop,
    isAnswered: () => plain.isIdle() && naming.isIdle(),
  });
}
