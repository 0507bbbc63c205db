import { existsSync } from "node:fs";
import type { Command } from "commander";
import { ConfigError } from "../../record/errors.js";
import type { DataOptions } from "../options.js";

const USUAL_PLACES = ["config/fleet.yaml", "fleet.yaml"];

export function withFleetFile(command: Command): Command {
  return command
    .argument("[fleet]", `the fleet file (default: ${USUAL_PLACES.join(", or ")})`)
    .option("-c, --config <file>", "the same, as an option");
}

export function fleetFileOf(given: string | undefined, { config }: DataOptions): string {
  const file = given ?? config ?? USUAL_PLACES.find((path) => existsSync(path));
  if (file !== undefined) return file;
  throw new ConfigError(`there is no ${USUAL_PLACES.join(" or ")} here: name the fleet file`);
}
