/** PostgreSQL, MinIO and a router of the run's own, from the programs of `scripts/services`. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import pg from "pg";
import { expect, onTestFinished, vi } from "vitest";
import { run, setting } from "../servers/delivery-rig.js";
import { accessKeyId, secretAccessKey } from "../servers/s3-rig.js";
import { freePort } from "../support/network.js";
import { familyOf, signal } from "./processes.js";

const python = setting("DC_TEST_PYTHON");
const programOf = (service, name) =>
  realpathSync(join(python, "../../../..", service, "dist/bin", name));

export async function ownServer({ port, command, env = {}, probe, quit = "SIGKILL", onLine }) {
  let running: { child; closed } | undefined;
  let isUp = false;
  let ending: string | undefined;
  const server = {
    port,
    /** How it ended, if that was not the run's doing. */
    death: () => (isUp && !running ? ending : undefined),
    pids: () => (running ? familyOf(running.child.pid) : []),
    async start() {
      await vi.waitFor(
        () => {
          // PostgreSQL refuses to start while a killed process of it still has its memory.
          if (!running) launch();
          return probe();
        },
        { timeout: 120_000, interval: 200 },
      );
      isUp = true;
    },
    async kill() {
      isUp = false;
      signal(server.pids(), "SIGKILL");
      await running?.closed;
    },
  };
  function launch() {
    const options = {
      stdio: ["ignore", "ignore", onLine ? "pipe" : "ignore"],
      cwd: "/",
      env: { ...process.env, ...env },
    };
    const child = spawn(command[0], command.slice(1), options);
    if (onLine) createInterface({ input: child.stderr }).on("line", onLine);
    const closed = once(child, "close").then(([code, name]) => {
      running = undefined;
      ending = name ?? `exit status ${code}`;
    });
    running = { child, closed };
  }
  onTestFinished(async () => {
    signal(server.pids(), "SIGCONT");
    running?.child.kill(quit);
    await running?.closed;
  });
  await server.start();
  return server;
}

function dataFolder() {
  const dir = mkdtempSync(join(tmpdir(), "dc-chaos-"));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

export async function ownPostgres() {
  const [dir, port] = [dataFolder(), await freePort()];
  // PostgreSQL does not run as root.
  const nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
  const program = (name) => [
    ...(process.getuid() === 0 ? nobody : []),
    ...[programOf("postgres", name), "-D", join(dir, "data")],
  ];
  chmodSync(dir, 0o777);
  const [initdb, ...args] = program("initdb");
  const options = "-U postgres -A trust -E UTF8 --locale=C --no-sync".split(" ");
  await run(initdb, [...args, ...options], { cwd: "/" });
  async function sql(text) {
    const client = new pg.Client(`postgres://postgres@127.0.0.1:${port}/postgres`);
    await client.on("error", () => {}).connect();
    return (await client.query(text).finally(() => client.end())).rows;
  }
  const command = [...program("postgres"), "-h", "127.0.0.1", "-p", String(port), "-k", ""];
  const server = await ownServer({ port, command, probe: () => sql("SELECT 1"), quit: "SIGQUIT" });
  return { ...server, sql };
}

export async function ownS3() {
  const [dir, port] = [dataFolder(), await freePort()];
  const options = ["--address", `127.0.0.1:${port}`, "--certs-dir", join(dir, "certs")];
  return ownServer({
    port,
    command: [programOf("s3", "minio"), "server", ...options, join(dir, "data")],
    env: {
      ...{ MINIO_ROOT_USER: accessKeyId, MINIO_ROOT_PASSWORD: secretAccessKey },
      ...{ MINIO_UPDATE: "off", MINIO_CALLHOME_ENABLE: "off", MINIO_BROWSER: "off" },
    },
    async probe() {
      expect((await fetch(`http://127.0.0.1:${port}/minio/health/cluster`)).ok).toBe(true);
    },
  });
}

export async function accepts(port) {
  const socket = connect(port, "127.0.0.1");
  await once(socket, "connect");
  socket.destroy();
}

export async function ownRouter() {
  const port = await freePort();
  const script = fileURLToPath(new URL("../../scripts/zenoh-router.py", import.meta.url));
  return ownServer({ port, command: [python, script, String(port)], probe: () => accepts(port) });
}
