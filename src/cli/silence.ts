import type { Command } from "commander";
import { startSilence } from "../actors/rules/silences.js";
import { NOTE_LENGTH_MAX, SILENCE_MS_MAX } from "../record/alert.js";
import { ROBOT_ID_LENGTH_MAX } from "../record/reading.js";
import { didYouMean } from "../support/did-you-mean.js";
import { ConfigError } from "../support/errors.js";
import { secondsText, withFleet, withFleetOptions } from "./operator.js";
import type { DataOptions } from "./options.js";
import { print, printable, printJson, warn } from "./output.js";

interface SilenceOptions extends DataOptions {
  readonly for: string;
  readonly type?: string;
  readonly reason?: string;
}

async function silence(robot: string, options: SilenceOptions): Promise<void> {
  const { type, reason } = options;
  const durationMs = (await import("./duration-flag.js")).durationFlag("--for", options.for);
  if (durationMs <= 0 || durationMs > SILENCE_MS_MAX)
    throw new ConfigError("--for: it is above 0, and at most 366d");
  if (robot === "" || robot.length > ROBOT_ID_LENGTH_MAX) {
    throw new ConfigError(`a robot's id has 1 to ${ROBOT_ID_LENGTH_MAX} characters`);
  }
  if (type === "") throw new ConfigError("--type is empty; leave it out to silence every type");
  if ((reason?.length ?? 0) > NOTE_LENGTH_MAX) {
    throw new ConfigError(`--reason has over ${NOTE_LENGTH_MAX} characters`);
  }
  await withFleet(options, async ({ store }) => {
    const made = await startSilence(store, { robot, type, reason, durationMs });
    const known = (await store.robots()).map(({ robot_id }) => robot_id);
    if (!known.includes(robot))
      warn(`no robot "${robot}" has reported yet${didYouMean(robot, known)}`);
    const text = `Silence ${made.id}: ${type ?? "every Alert"} of ${robot} is muted until ${secondsText(made.ends_at)}.`;
    await (options.json ? printJson(made) : print(`${printable(text)}\n`));
  });
}

export function register(program: Command): void {
  withFleetOptions(program.command("silence"))
    .description("keep a robot's Alerts from paging for a time; they are still recorded")
    .argument("<robot>", "the robot's id")
    .requiredOption("--for <duration>", "how long, such as 2h")
    .option("--type <type>", "only Alerts of this type")
    .option("--reason <text>", "why, for the list")
    .action(silence);
}
