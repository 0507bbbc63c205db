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

/** A name without a `/` stands for every type of that package. */
async function wantedTypes(
  given: readonly string[],
  msgDirs: readonly string[],
): Promise<string[]> {
  const { commonMessages, messagesIn } = await import("../formats/msg/providers.js");
  const own = msgDirs.flatMap(messagesIn);
  if (given.length === 0 && msgDirs.length > 0) {
    if (own.length > 0) return own;
    throw new ConfigError(`there is no <pkg>/msg/<Type>.msg in ${msgDirs.join(", ")}`);
  }
  const known = [...own, ...commonMessages()];
  return (given.length > 0 ? given : COMMON_PACKAGES).flatMap((name) => {
    const types = name.includes("/") ? [name] : known.filter((one) => one.startsWith(`${name}/`));
    if (types.length > 0) return types;
    throw new ConfigError(`no package ${name} was found; name a type, or add --msg-dir`);
  });
}

async function printTypes(given: string[], { msgDir = [], json }: TypesOptions): Promise<void> {
  const { openDefinitions } = await import("../formats/msg/definitions.js");
  const { messageTypeOf } = await import("../formats/msg/message-type.js");
  const { declarationsFor } = await import("../formats/typescript.js");
  const definitions = openDefinitions(msgDir);
  const [missing] = definitions.missingDirs;
  if (missing !== undefined) throw new ConfigError(`there is no folder of definitions ${missing}`);
  const roots: Struct[] = [];
  for (const name of new Set(await wantedTypes(given, msgDir))) {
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
