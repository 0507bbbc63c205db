import { once } from "node:events";
import { get, request } from "node:http";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";
import { until } from "../support/basics.js";
import { startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { started } from "../support/rig.js";

/** Unlike `fetch`, it sends any Host and Origin, and leaves the path as it is. */
export async function ask(url, path, { method = "GET", headers = {}, body } = {}) {
  const sent = request(url, { path, method, headers, agent: false });
  const [response] = await once(sent.end(body), "response");
  const bytes = Buffer.concat(await response.toArray());
  const text = bytes.toString();
  const json =
    response.headers["content-type"] === "application/json" ? JSON.parse(text) : undefined;
  return { status: response.statusCode, headers: response.headers, bytes, text, json };
}

/** Collects server-sent events by name until the test ends. */
export async function listenTo(url, query) {
  const opening = get(new URL(`/api/events?${query}`, url), { agent: false });
  onTestFinished(() => void opening.destroy());
  const [response] = await once(opening, "response");
  const seen = { all: [], ended: false, of: (name) => seen.all.flatMap((one) => one[name] ?? []) };
  let name;
  response.on("error", () => {}).on("close", () => Object.assign(seen, { ended: true }));
  createInterface({ input: response })
    .on("error", () => {})
    .on("line", (line) => {
      if (line.startsWith("event: ")) name = line.slice(7);
      if (line.startsWith("data: ")) seen.all.push({ [name]: JSON.parse(line.slice(6)) });
    });
  return seen;
}

export function clientOf(url) {
  return {
    url,
    ask: (path, options) => ask(url, path, options),
    get: async (path) => (await ask(url, path)).json,
    post: (path, body) => ask(url, path, { method: "POST", body: JSON.stringify(body) }),
    events: (query) => listenTo(url, query),
  };
}

/** An engine with a console, which has been asked for once and so watches. */
export async function withConsole(keys, dir = scratch()) {
  const shipper = { commit_interval: "10ms", data_dir: dir, ...keys.shipper };
  const engine = await started({ console: { listen: 0 }, ...keys, shipper });
  const client = clientOf(engine.consoleUrl);
  await client.get("/api/about");
  return { engine, dir: shipper.data_dir, ...client };
}

/** Starts a command that serves the console, on a port of the system's choice. */
export async function serving(args, options) {
  const command = startCli([...args, "--listen", "127.0.0.1:0"], options);
  const url = await until(() => {
    const { stdout, stderr } = command.output;
    const [found] = /(?<=Console: )http:\S+/.exec(stdout + stderr) ?? [];
    if (!found) throw new Error(`no address yet: ${stderr}`);
    return found;
  });
  return { ...command, ...clientOf(url) };
}

export const SQLITE = { id: "local", kind: "sqlite", inputs: ["/**"] };

export const nanosAt = (ms) => BigInt(Math.round(ms)) * 1_000_000n;

export function odometry(x, y, { yaw = 0, speed = 0 } = {}) {
  const orientation = { x: 0, y: 0, z: Math.sin(yaw / 2), w: Math.cos(yaw / 2) };
  return {
    pose: { pose: { position: { x, y, z: 0 }, orientation } },
    twist: { twist: { linear: { x: speed, y: 0, z: 0 }, angular: { x: 0, y: 0, z: 0 } } },
  };
}

const turned = (yaw) => ({ x: 0, y: 0, z: Math.sin(yaw / 2), w: Math.cos(yaw / 2) });

export function occupancyGrid({ width, resolution, x, y, yaw }, data) {
  const origin = { position: { x, y, z: 0 }, orientation: turned(yaw) };
  const info = { resolution, width, height: data.length / width, origin };
  return { header: { frame_id: "map" }, info, data };
}

/** The message on `/tf` that puts the frame `odom` there on the map. */
export function localised(x, y, yaw) {
  const transform = { translation: { x, y, z: 0 }, rotation: turned(yaw) };
  return { transforms: [{ header: { frame_id: "map" }, child_frame_id: "odom", transform }] };
}
