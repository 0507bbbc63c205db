import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import type { Command } from "commander";
import { ConfigError } from "../../support/errors.js";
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
  // The bundle has every command directly in dist/cli.
  const example = fileURLToPath(new URL("../../config/fleet.yaml", import.meta.url));
  const remedy = `name the fleet file, or copy ${example} to start from`;
  throw new ConfigError(`there is no ${USUAL_PLACES.join(" or ")} here: ${remedy}`);
}
