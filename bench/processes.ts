/** What the benchmarks that run whole processes share. Linux only. */
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import Database from "better-sqlite3";

/** The unit of the CPU times in /proc. */
const TICKS_PER_SECOND = 100;

export const pathOf = (relative: string): string =>
  fileURLToPath(new URL(relative, import.meta.url));

export const CLI: string = process.env.DC_TEST_CLI ?? pathOf("../dist/cli/main.js");

/** The CLI of a built checkout. */
export const cliOf = (build: string): string => join(build, "dist/cli/main.js");

export function cpuSecondsOf({ pid }: ChildProcess): number {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(" ").slice(13, 15);
  return (Number(user) + Number(system)) / TICKS_PER_SECOND;
}

/** `VmHWM` is the peak so far. NaN once the process has ended. */
export function mebibytesOf({ pid }: ChildProcess, field: "VmHWM" | "VmRSS"): number {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  return Math.round(Number(status.split(`${field}:`)[1]?.split("kB")[0]) / 1024);
}

/** The pages that it has dirtied, each again after an fsync. Its ended children's count too. */
export function bytesWrittenBy(pid: number | undefined): number {
  return Number(/^write_bytes: (\d+)/m.exec(readFileSync(`/proc/${pid}/io`, "utf8"))?.[1]);
}

export interface Finished {
  readonly seconds: number;
  readonly cpuSeconds: number;
  readonly peakMebibytes: number;
}

/** Runs a program to its end, which must be a good one. */
export async function timed(program: string, args: readonly string[]): Promise<Finished> {
  const beganMs = performance.now();
  const child = spawn(program, args, { stdio: ["ignore", "ignore", "inherit"] });
  let [cpuSeconds, peakMebibytes] = [0, 0];
  const watch = setInterval(() => {
    cpuSeconds = cpuSecondsOf(child);
    peakMebibytes = mebibytesOf(child, "VmHWM") || peakMebibytes;
  }, 20);
  const [code] = await once(child, "exit").finally(() => clearInterval(watch));
  if (code !== 0) throw new Error(`${program} ${args.join(" ")} exited with ${code}`);
  return { seconds: (performance.now() - beganMs) / 1000, cpuSeconds, peakMebibytes };
}

export async function inScratch<Result>(work: (dir: string) => Promise<Result>): Promise<Result> {
  const dir = mkdtempSync(join(tmpdir(), "dc-bench-"));
  return work(dir).finally(() => rmSync(dir, { recursive: true, force: true }));
}

export function rowsIn(path: string): number {
  const database = new Database(path, { readonly: true });
  const rows = database.prepare("SELECT count(*) FROM records").pluck().get();
  database.close();
  return Number(rows);
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** A Python that has the peers' packages. They are installed on first use. */
export function peerPython(): string {
  const locate = '"$0" install zenoh && eval "$("$0" env)" && printf %s "$DC_TEST_PYTHON"';
  return execFileSync("bash", ["-c", locate, pathOf("../scripts/services")]).toString();
}
