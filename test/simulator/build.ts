import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const here = fileURLToPath(new URL(".", import.meta.url));
const root = join(here, "../..");
const standIns = join(here, "stand-ins.ts");

/** By file of `src/`: the imports that it gets from stand-ins.ts. */
const SEAMS = {
  "storage/folder-writer.ts": ["./writer-lock.js"],
  "storage/dead-letters.ts": ["./sqlite.js", "node:fs"],
  "protocols/local/control.ts": ["./folder-socket.js"],
  "actors/uploads/status-source.ts": ["../../protocols/local/folder-socket.js"],
  "actors/uploads/roots.ts": ["node:fs/promises"],
  "plugins/sources/forward/server.ts": ["./listener.js", "node:timers/promises"],
  "plugins/sources/forward/robot-sessions.ts": ["node:crypto"],
  "actors/link/fleet-sync.ts": ["../../plugins/fleet-store.js"],
  "plugins/destinations/forward/socket.ts": ["node:net"],
  "plugins/destinations/forward/hop.ts": ["node:crypto"],
  "plugins/destinations/forward/session.ts": ["node:crypto"],
};

/** Makes each sync tell the disk its file and line, and lists those in `sites`. */
function withSites(path, sites) {
  const lines = readFileSync(path, "utf8").split("\n");
  const marked = lines.map((line, index) =>
    line.replace(/(?<=file)\.sync\(|\.syncDir\(/, (call) => {
      const site = `${relative(root, path)}:${index + 1}`;
      sites.push(site);
      return call === ".sync(" ? `.sync("${site}"` : `.syncDirAt("${site}", `;
    }),
  );
  return marked.join("\n");
}

/**
 * Bundles the engine's own source with the simulator. In a bundle a lazy import does no I/O, so
 * the order of all events follows from the seed.
 */
export async function buildSimulator() {
  const sites = [];
  const setup = (bundler) => {
    bundler.onResolve(
      { filter: /^node:|(lock|sqlite|socket|listener|fleet-store)\.js$/ },
      (asked) => {
        const seams = SEAMS[relative(join(root, "src"), asked.importer)];
        return seams?.includes(asked.path) ? { path: standIns } : undefined;
      },
    );
    bundler.onLoad({ filter: /src\/(storage|actors\/(shipper|uploads))\/.*\.ts$/ }, ({ path }) => ({
      // Vector's configuration file holds no Record, and the simulator runs no Vector.
      contents: withSites(path, path.includes("/shipper/vector/") ? [] : sites),
      loader: "ts",
    }));
  };
  const folder = join(root, "node_modules/.cache");
  const outfile = join(folder, `simulator-${process.pid}.cjs`);
  mkdirSync(folder, { recursive: true });
  await build({
    ...{ entryPoints: [join(here, "world.ts")], outfile, bundle: true, packages: "external" },
    ...{ platform: "node", format: "cjs", target: "node20", logLevel: "error" },
    define: { "import.meta.url": JSON.stringify(import.meta.url) },
    inject: [join(here, "globals.ts")],
    plugins: [{ name: "seams", setup }],
  });
  try {
    return { simulate: createRequire(import.meta.url)(outfile).simulate, sites };
  } finally {
    rmSync(outfile);
  }
}
