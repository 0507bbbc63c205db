/** Builds the packages once for all of these tests, and the Debian root that they are installed in. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { cached, run } from "../../scripts/package/tools.js";

const ROOT_PACKAGES = ["systemd", "iputils-ping"];

/** The namespaces take debootstrap's mounts and processes with them. */
const bootstrap = (dir) =>
  run("unshare", [
    ...["--mount", "--pid", "--fork", "debootstrap", "--variant=minbase"],
    ...[`--include=${ROOT_PACKAGES}`, "bookworm", dir],
  ]);

export default async function build({ provide }) {
  if (process.getuid?.() !== 0)
    throw new Error("the package tests boot a system, so they need root");
  const dir = mkdtempSync(join(tmpdir(), "dc-packages-"));
  const [root] = await Promise.all([
    cached(`bookworm-${ROOT_PACKAGES.join("-")}`, bootstrap),
    run(process.execPath, ["--import", "tsx", "scripts/package/main.ts", "--output", dir]),
  ]);
  // Some versions of npm build the checkout again as they pack it, so no test may be running.
  await run("npm", ["pack", "--ignore-scripts", "--silent", "--pack-destination", dir]);
  provide("packages", dir);
  provide("debianRoot", root);
  return () => rmSync(dir, { recursive: true });
}
