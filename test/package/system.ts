/** Debian 12 without Node, booted by its own systemd on a test host. Nothing of it outlasts `close`. */
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, inject, vi } from "vitest";
import { pathOf, startIn } from "../servers/dds-rig.js";
import { Host } from "../support/host.js";
import { packages } from "./packages.js";

export const SLOWLY = { timeout: 60_000, interval: 250 };

const ENV = ["env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"];

/** A child of this process's own, for systemd to divide. */
function newControlGroup() {
  const mounts = execFileSync("findmnt", ["-n", "-t", "cgroup2", "-o", "TARGET"]);
  const [, own] = /^0::(.*)/m.exec(readFileSync("/proc/self/cgroup", "utf8"));
  return mkdtempSync(join(String(mounts).split("\n")[0], own, "dc-engine-test-"));
}

/** The packages are in its `/mnt`. */
export async function bootSystem() {
  const host = await Host.create();
  const [group, work] = [newControlGroup(), mkdtempSync(join(tmpdir(), "dc-system-"))];
  const boot = startIn(host, "sh", [
    ...["-ec", 'echo $$ >"$0/cgroup.procs"; exec "$@"', group],
    ...["unshare", "--cgroup", "--mount", "--pid", "--uts", "--fork", "--kill-child"],
    ...[pathOf("../package/boot"), inject("debianRoot"), work, packages],
  ]);
  const close = async () => {
    await host.close();
    const remove = () => execFileSync("find", [group, "-type", "d", "-delete"], { stdio: "pipe" });
    await vi.waitFor(remove, SLOWLY);
    rmdirSync(work);
  };
  const { pid } = boot.child;
  let init;
  /** Runs a script as root, in an empty folder. */
  const attempt = (script) => {
    const enter = ["--target", init, "--all", ...ENV];
    return startIn(host, "nsenter", [...enter, "sh", "-ec", `cd /srv; ${script}`]).ended;
  };
  try {
    // Until process 1 is systemd, its root is still this computer's.
    await vi.waitFor(() => {
      expect(boot.output.stderr).toBe("");
      init = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").trim();
      expect(readFileSync(`/proc/${Number(init)}/comm`, "utf8")).toBe("systemd\n");
    }, SLOWLY);
    const state = async () => (await attempt("systemctl is-system-running --wait")).stdout;
    await vi.waitFor(async () => expect(await state()).toMatch(/running|degraded/), SLOWLY);
  } catch (error) {
    await close();
    throw error;
  }
  /** The same, for a script that must succeed. Returns what it prints. */
  const shell = async (script) => {
    const { code, stdout, stderr } = await attempt(script);
    if (code === 0) return stdout.trim();
    const journal = await attempt("journalctl --unit dc-engine --lines 20 --output cat");
    throw new Error(`${script}\nexited with ${code}:\n${stdout}${stderr}\n${journal.stdout}`);
  };
  return { host, attempt, shell, close, outside: (path) => `/proc/${init}/root${path}` };
}
