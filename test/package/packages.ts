/** The files that `build.ts` has made. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { inject } from "vitest";
import { run } from "../../scripts/package/tools.js";

export const { version } = JSON.parse(readFileSync("package.json", "utf8"));

export const packages = inject("packages");
export const debOf = (architecture) => `dc-engine_${version}_${architecture}.deb`;
export const folderOf = (architecture) => `dc-engine-${version}-linux-${architecture}`;

/** Returns the program's folder. */
export async function unpackDeb(architecture, dir) {
  await run("dpkg-deb", ["--extract", join(packages, debOf(architecture)), dir]);
  return join(dir, "usr/lib/dc-engine");
}

export async function unpackTarball(architecture, dir) {
  await run("tar", ["-xf", join(packages, `${folderOf(architecture)}.tar.gz`), "-C", dir]);
  return join(dir, folderOf(architecture));
}
