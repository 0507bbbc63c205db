/** `npm run package`: a .deb and a tarball for each architecture, from a checkout that is built. */
import { createHash } from "node:crypto";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { Command, Option } from "commander";
import { messageOf } from "../../src/support/errors.js";
import { type Build, makeDeb } from "./deb.js";
import { npmRuntime, releaseRuntime } from "./runtime.js";
import { type Architecture, install, run, TARGETS } from "./tools.js";
import { writeDocs, writeProgram } from "./tree.js";

interface Options {
  readonly arch?: Architecture;
  readonly format?: "deb" | "tar";
  readonly release?: boolean;
  readonly output: string;
}

/** Adds the manual to the program's folder, which becomes the tarball's one folder. */
async function makeTarball(file: string, build: Build): Promise<void> {
  const home = build.program;
  writeDocs(home, build.runtime);
  install("LICENSE", join(home, "LICENSE"));
  await run("tar", [
    ...["--owner=0", "--group=0", "--numeric-owner", "--sort=name"],
    ...["--use-compress-program", `gzip -n -${build.isRelease ? 9 : 1}`],
    ...["-cf", file, "-C", dirname(home), basename(home)],
  ]);
}

/** Returns the files' names. */
async function packagesFor(architecture: Architecture, options: Options): Promise<string[]> {
  const { format, output, release: isRelease = false } = options;
  const { version } = JSON.parse(readFileSync("package.json", "utf8"));
  const runtime = await (isRelease ? releaseRuntime : npmRuntime)(architecture);
  const folder = `dc-engine-${version}-linux-${architecture}`;
  const [deb, tarball] = [`dc-engine_${version}_${architecture}.deb`, `${folder}.tar.gz`];
  const work = mkdtempSync(join(tmpdir(), "dc-engine-package-"));
  const build: Build = { architecture, version, isRelease, runtime, program: join(work, folder) };
  try {
    await writeProgram(build.program, architecture, runtime);
    if (format !== "tar") await makeDeb(join(work, "root"), join(output, deb), build);
    if (format !== "deb") await makeTarball(join(output, tarball), build);
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
  return format ? [format === "deb" ? deb : tarball] : [deb, tarball];
}

async function makePackages(options: Options): Promise<void> {
  const { arch, output, release } = options;
  process.umask(0o022);
  mkdirSync(output, { recursive: true });
  const architectures = arch ? [arch] : (Object.keys(TARGETS) as Architecture[]);
  const names = (await Promise.all(architectures.map((one) => packagesFor(one, options)))).flat();
  const sumOf = (name: string): string =>
    createHash("sha256")
      .update(readFileSync(join(output, name)))
      .digest("hex");
  writeFileSync(
    join(output, "SHA256SUMS"),
    names.map((name) => `${sumOf(name)}  ${name}\n`).join(""),
  );
  for (const name of names) console.log(join(output, name));
  if (!release) console.error("These have npm's copy of Node. For a release, add --release.");
}

await new Command("npm run package --")
  .addOption(new Option("--arch <arch>", "only this architecture").choices(Object.keys(TARGETS)))
  .addOption(new Option("--format <format>", "only this format").choices(["deb", "tar"]))
  .option("--release", "take Node from nodejs.org, and compress well")
  .option("--output <dir>", "where the files go", "packages")
  .action(makePackages)
  .parseAsync()
  .catch((error) => {
    console.error(messageOf(error));
    process.exitCode = 1;
  });
