import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname, join } from "node:path";
import type { Command } from "commander";
import type { Struct } from "../formats/msg/message-type.js";
import { BadRecordError, ConfigError } from "../support/errors.js";
import { withCommonOptions } from "./options.js";
import { print, printJson, reportUnreadable } from "./output.js";
import { repeated } from "./selection.js";

interface TypesOptions {
  readonly msgDir?: string[];
  readonly json?: boolean;
}

/** The library exports their types. */
const COMMON_PACKAGES: readonly string[] = [
  ...["action_msgs", "builtin_interfaces", "diagnostic_msgs", "geometry_msgs", "nav_msgs"],
  ...["rosgraph_msgs", "sensor_msgs", "std_msgs", "tf2_msgs", "trajectory_msgs"],
  "visualization_msgs",
];

/** Deep enough for a workspace's `install/<pkg>/share/<pkg>/msg`, and for nested checkouts. */
const DEPTH_MAX = 8;

function packageNameOf(dir: string): string {
  const manifest = join(dir, "package.xml");
  const text = existsSync(manifest) ? readFileSync(manifest, "utf8") : "";
  return /<name>\s*(\w+)\s*<\/name>/.exec(text)?.[1] ?? basename(dir);
}

/** The names of the types in every `<pkg>/msg` below the folder. */
function typesIn(given: string, seen = new Set<string>(), depth = 0): string[] {
  if (depth > DEPTH_MAX || !statSync(given, { throwIfNoEntry: false })?.isDirectory()) return [];
  const dir = realpathSync(given);
  if (seen.has(dir)) return [];
  seen.add(dir);
  const names = readdirSync(dir).filter((name) => !name.startsWith("."));
  if (basename(dir) !== "msg")
    return names.flatMap((name) => typesIn(join(dir, name), seen, depth + 1));
  const own = packageNameOf(dirname(dir));
  return names.flatMap((name) => (name.endsWith(".msg") ? `${own}/msg/${name.slice(0, -4)}` : []));
}

function bundledTypes(distro: string): string[] {
  const manifest = "@foxglove/rosmsg-msgs-common/package.json";
  const root = dirname(createRequire(import.meta.url).resolve(manifest));
  return typesIn(join(root, "msgdefs", `ros2${distro}`));
}

/** A name without a `/` stands for every type of that package. */
function wantedTypes(
  given: readonly string[],
  msgDirs: readonly string[],
  distro: string,
): string[] {
  const own = msgDirs.flatMap((dir) => typesIn(dir));
  if (given.length === 0 && msgDirs.length > 0) {
    if (own.length > 0) return own;
    throw new ConfigError(`there is no <pkg>/msg/<Type>.msg in ${msgDirs.join(", ")}`);
  }
  const known = [...own, ...bundledTypes(distro)];
  return (given.length > 0 ? given : COMMON_PACKAGES).flatMap((name) => {
    const types = name.includes("/") ? [name] : known.filter((one) => one.startsWith(`${name}/`));
    if (types.length > 0) return types;
    throw new ConfigError(`no package ${name} was found; name a type, or add --msg-dir`);
  });
}

async function printTypes(given: string[], { msgDir = [], json }: TypesOptions): Promise<void> {
  const { BUNDLED_DISTROS, openDefinitions } = await import("../formats/msg/definitions.js");
  const { messageTypeOf } = await import("../formats/msg/message-type.js");
  const { declarationsFor } = await import("../formats/typescript.js");
  const definitions = openDefinitions(msgDir);
  const [missing] = definitions.missingDirs;
  if (missing !== undefined) throw new ConfigError(`there is no folder of definitions ${missing}`);
  const roots: Struct[] = [];
  for (const name of new Set(wantedTypes(given, msgDir, BUNDLED_DISTROS[0] as string))) {
    try {
      roots.push(messageTypeOf(definitions.schemaFor(name)));
    } catch (error) {
      if (!(error instanceof BadRecordError)) throw error;
      const reason = error.message.replaceAll("msg_dirs", "--msg-dir");
      if (given.includes(name)) throw new ConfigError(reason);
      reportUnreadable(`${name} is left out: ${reason}`);
    }
  }
  const typescript = declarationsFor(roots);
  await (json
    ? printJson({ types: roots.map(({ name }) => name), typescript })
    : print(typescript));
}

export function register(program: Command): void {
  withCommonOptions(program.command("types"))
    .description("print TypeScript types for messages")
    .argument("[type...]", "types or packages (default: all in --msg-dir, or else the common ones)")
    .option("--msg-dir <dir>", "a folder with <pkg>/msg/<Type>.msg files (repeatable)", repeated)
    .action(printTypes);
}
