/** A release's runtime, from a server on loopback that has the layout of nodejs.org. */
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { NODE_VERSION, releaseRuntime } from "../../scripts/package/runtime.js";
import { scratch } from "../support/files.js";

const NAME = `node-v${NODE_VERSION}-linux-arm64`;
const ARCHIVE = `${NAME}.tar.gz`;

async function startSite() {
  const [dir, cache] = [scratch(), scratch()];
  mkdirSync(join(dir, NAME, "bin"), { recursive: true });
  writeFileSync(join(dir, NAME, "bin/node"), "the runtime");
  execFileSync("tar", ["-czf", ARCHIVE, NAME], { cwd: dir });
  const sum = String(execFileSync("sha256sum", [ARCHIVE], { cwd: dir }));
  const files = {
    [ARCHIVE]: readFileSync(join(dir, ARCHIVE)),
    "SHASUMS256.txt": `${"0".repeat(64)}  ${NAME}.tar.xz\n${sum}`,
  };
  const server = createServer(({ url }, response) => {
    const body = files[url.replace(`/dist/v${NODE_VERSION}/`, "")];
    response.writeHead(body ? 200 : 404).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  vi.stubEnv("NODEJS_ORG_MIRROR", `http://127.0.0.1:${server.address().port}/dist/`);
  vi.stubEnv("XDG_CACHE_HOME", cache);
  onTestFinished(() => {
    server.close();
    vi.unstubAllEnvs();
  });
  return { files, kept: () => readdirSync(join(cache, "dc-engine-package")) };
}

test("it is unpacked, and downloaded only once", async () => {
  const { files } = await startSite();
  const dir = await releaseRuntime("arm64");
  expect(readFileSync(join(dir, "bin/node"), "utf8")).toBe("the runtime");
  delete files[ARCHIVE];
  expect(await releaseRuntime("arm64")).toBe(dir);
});

test.each([
  ["a changed archive", { [ARCHIVE]: "something else" }, /has the SHA-256 \w+, and not \w+/],
  ["an archive without a sum", { "SHASUMS256.txt": "\n" }, /has no sum for/],
  ["a missing archive", { [ARCHIVE]: undefined }, /cannot download .*HTTP 404/],
])("%s is refused, and nothing is kept", async (_, changes, message) => {
  const { files, kept } = await startSite();
  Object.assign(files, changes);
  await expect(releaseRuntime("arm64")).rejects.toThrow(message);
  expect(kept()).toEqual([]);
});
