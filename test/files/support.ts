import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { systemRuntime } from "../../src/actors/runtime.js";
import { planOf } from "../../src/actors/uploads/plan.js";
import { startUploader } from "../../src/actors/uploads/uploader/uploader.js";
import { parseConfigObject } from "../../src/config/parse.js";
import { until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { memoryStore, started } from "../support/rig.js";

/** The keys of a bucket at a loopback port where nothing listens. */
export async function absentBucket() {
  const endpoint = `http://127.0.0.1:${await freePort()}`;
  return {
    bucket: "nowhere",
    endpoint,
    access_key_id: "id-1234",
    secret_access_key: "secret-1234",
  };
}

export const QUICK = { quiet_period: 0, retry: { min_backoff: "10ms", max_backoff: "50ms" } };

/**
 * A data folder and a root, for an engine and Uploaders that run in this process. `stores` has the
 * keys of each Files Destination by its id; all list `/maps`.
 */
export function filesRig(stores, { uploader, ...rest } = {}) {
  const dir = scratch();
  const [root, data] = [join(dir, "root"), join(dir, "data")];
  const sink = memoryStore();
  mkdirSync(root);
  const config = {
    origin: "r17",
    shipper: { data_dir: data },
    uploader: { run_uploader: false, ...QUICK, ...uploader },
    ...rest,
    plugins: [sink.plugin, ...(rest.plugins ?? [])],
    destinations: [
      { id: "status", kind: "memory", inputs: ["/dc/files"] },
      ...Object.entries(stores).map(([id, { inputs = ["/maps"], renamed_from, ...keys }]) => ({
        ...{ id, kind: "s3", receives: "files", inputs, renamed_from },
        config: { roots: [root], ...keys },
      })),
    ],
  };
  const namesIn = (folder) => {
    const path = join(data, "uploads", folder);
    return existsSync(path) ? readdirSync(path).sort() : [];
  };
  const rig = {
    ...{ dir, root, data, config, sink, namesIn, logged: [] },
    write(name, content = name) {
      const path = join(root, name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, content);
      return path;
    },
    async startEngine(runtime) {
      rig.engine = await started(config, runtime);
      return rig.engine;
    },
    async startUploader(runtime = {}) {
      const keep = (_, message) => rig.logged.push(message);
      const log = { debug() {}, info: keep, warn: keep, error: keep, child: () => log };
      const parsed = await parseConfigObject(config);
      const parts = { ...(await systemRuntime(log)), ...runtime };
      rig.uploader = await startUploader(planOf(parsed, parsed.files), parts);
      onTestFinished(rig.uploader.stop);
      return rig.uploader;
    },
    async start() {
      await rig.startEngine();
      await rig.startUploader();
      return rig;
    },
    /** A Record that names the File, under that key at every Destination. */
    send(path, key, more = {}) {
      const keys = Object.keys(stores).map((id) => [id, { file: key }]);
      const remote_paths = key === undefined ? undefined : Object.fromEntries(keys);
      return rig.engine.emit("/maps", { local_paths: { file: path }, remote_paths, ...more });
    },
    statuses: () => sink.records.map(({ data }) => data),
    outcomes: () => rig.statuses().map(({ outcome, kind }) => outcome ?? kind),
    files: async () => (await rig.engine.status()).files,
    /** Resolves to the status Records, once the queue is that short and all are delivered. */
    async drained(left = 0) {
      await until(async () => {
        expect(namesIn("queue")).toHaveLength(left);
        expect((await rig.engine.status()).destinations.status.pending).toBe(0);
      });
      return rig.statuses();
    },
  };
  return rig;
}
