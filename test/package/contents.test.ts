import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { NODE_VERSION } from "../../scripts/package/runtime.js";
import { ADDON } from "../../scripts/package/sqlite.js";
import { filesIn, run, TARGETS } from "../../scripts/package/tools.js";
import { NODE } from "../../scripts/package/tree.js";
import { scratch } from "../support/files.js";
import { debOf, packages, unpackTarball } from "./packages.js";

/** What Ubuntu 22.04 has. */
const NEWEST = { GLIBC: "2.35", GLIBCXX: "3.4.30", CXXABI: "1.3.13" };
const C_LIBRARY = /^(ld-linux-.*|lib(c|m|dl|pthread|gcc_s|stdc\+\+))\.so\.\d$/;
const FORMATS = { amd64: "elf64-x86-64", arm64: "elf64-littleaarch64" };
const OBJDUMP = { amd64: "x86_64-linux-gnu-objdump", arm64: "aarch64-linux-gnu-objdump" };

const isElf = (path) => readFileSync(path).toString("latin1", 0, 4) === "\x7fELF";

test.each(["amd64", "arm64"])(
  "%s needs only Ubuntu 22.04's C library, and has its bytecode and licences",
  async (architecture) => {
    const home = await unpackTarball(architecture, scratch());
    const files = filesIn(home);
    expect(files.filter((path) => isElf(join(home, path)))).toEqual([ADDON, NODE]);
    for (const binary of [ADDON, NODE]) {
      const headers = await run(OBJDUMP[architecture], ["--private-headers", join(home, binary)]);
      expect(headers).toContain(`file format ${FORMATS[architecture]}`);
      for (const [, name] of headers.matchAll(/NEEDED +(\S+)/g)) expect(name).toMatch(C_LIBRARY);
      const versions = [...headers.matchAll(/ (GLIBC|GLIBCXX|CXXABI)_([\d.]+)$/gm)];
      const isNewer = ([, library, version]) =>
        version.localeCompare(NEWEST[library], "en", { numeric: true }) > 0;
      expect(versions.length).toBeGreaterThan(2);
      expect(versions.filter(isNewer).map(([name]) => name)).toEqual([]);
    }

    const cache = `dist/cli/program.js.v${NODE_VERSION}-${TARGETS[architecture].node}.cache`;
    expect(files.filter((path) => path.endsWith(".cache"))).toEqual([cache]);

    const licences = readFileSync(join(home, "LICENSES.txt"), "utf8");
    const names = files.flatMap(
      (path) => /node_modules\/((?:@[^/]+\/)?[^/]+)\/package.json$/.exec(path)?.[1] ?? [],
    );
    expect(names.length).toBeGreaterThan(50);
    const listed = [...names, "preact", "Node.js"].filter((name) =>
      licences.includes(`# ${name} `),
    );
    expect(listed).toEqual([...names, "preact", "Node.js"]);
    expect(existsSync(join(home, "LICENSE"))).toBe(true);
  },
);

test("every module of the library, and every package that it loads late, loads in the runtime", async () => {
  const home = await unpackTarball("amd64", scratch());
  const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
  const modules = filesIn(join(home, "dist"))
    .filter((path) => path.endsWith(".js") && !/^(cli|console\/page)\/|thread-program/.test(path))
    .map((path) => `./dist/${path}`);
  // zenoh-ts needs a hook for its WebAssembly, which our loader of it brings.
  const names = Object.keys(dependencies).filter((name) => !name.endsWith("zenoh-ts"));
  const program = `
    for (const name of ${JSON.stringify([...modules, ...names])}) await import(name);
    await (await import("./dist/protocols/zenoh/zenoh-ts.js")).loadZenohTs();
    console.log(process.versions.node);
    process.exit();`;
  const printed = execFileSync(join(home, NODE), ["--input-type=module"], {
    cwd: home,
    input: program,
  });
  expect(String(printed)).toBe(`${NODE_VERSION}\n`);
});

test("SHA256SUMS has the sum of each file", () => {
  const checked = execFileSync("sha256sum", ["--check", "--strict", "SHA256SUMS"], {
    cwd: packages,
  });
  expect(String(checked).match(/: OK$/gm)).toHaveLength(4);
});

test("actionlint finds no fault in the workflows", () => {
  const workflows = filesIn(".github/workflows").map((name) => `.github/workflows/${name}`);
  expect(spawnSync("actionlint", workflows, { encoding: "utf8" })).toMatchObject({
    status: 0,
    stdout: "",
  });
});

// The other .deb differs only in its two binaries.
test("lintian finds no error and no warning", async () => {
  const linting = run("lintian", [
    "--allow-root",
    "--fail-on",
    "error,warning",
    join(packages, debOf("amd64")),
  ]);
  expect(await linting.catch((error) => `${error.stdout ?? ""}${error.message}`)).toBe("");
});
