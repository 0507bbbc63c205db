/** What `robots`, `alerts`, `ack`, `resolve` and `fleet monitor` share. */
import { type Command, InvalidArgumentError } from "commander";
import { type Alert, NOTE_LENGTH_MAX } from "../record/alert.js";
import { systemClock } from "../support/clock.js";
import { codeOf, messageOf } from "../support/errors.js";
import type { FoundFleet } from "./fleet-location.js";
import { type DataOptions, withDataOptions } from "./options.js";
import { print, printable, printJson } from "./output.js";

export function withFleetOptions(command: Command): Command {
  return withDataOptions(command, "use the fleet store of this pipeline or fleet file");
}

function isLoginRefused(error: unknown): boolean {
  return codeOf((error as Error).cause)?.startsWith("28") ?? false;
}

export async function withFleet(
  options: DataOptions,
  work: (fleet: FoundFleet) => Promise<void>,
): Promise<void> {
  const fleet = await (await import("./fleet-location.js")).findFleet(options);
  try {
    await work(fleet);
  } catch (error) {
    if (options.config !== undefined || !isLoginRefused(error)) throw error;
    const advice = "no password is kept in a data folder: set PG_PASSWORD, or give --config";
    throw new Error(`${messageOf(error)}\n${advice}`, { cause: error });
  } finally {
    await fleet.store.close();
  }
}

export function wholeNumber(text: string): number {
  const number = Number(/^\s*#?(\d+)\s*$/.exec(text)?.[1]);
  if (Number.isSafeInteger(number)) return number;
  throw new InvalidArgumentError("It is not a whole number of at most 15 digits.");
}

function noteText(text: string): string {
  if (text.length <= NOTE_LENGTH_MAX) return text;
  throw new InvalidArgumentError(`It has over ${NOTE_LENGTH_MAX} characters.`);
}

export function withTransition(command: Command, action: "acknowledge" | "resolve"): void {
  withFleetOptions(command)
    .argument("<id>", "the Alert's id, as `alerts` shows it", wholeNumber)
    .option("--note <text>", "what was found or done, which is kept with the Alert", noteText)
    .action((id: number, options: DataOptions & { note?: string }) =>
      withFleet(options, async ({ store }) => {
        const alert = await store[action](id, systemClock.wallNs(), options.note);
        const text = `Alert ${id} (${alert.alert_type} of ${alert.robot_id}) is ${alert.status}.`;
        await (options.json ? printJson(alert) : print(`${printable(text)}\n`));
      }),
    );
}

export async function printRows(rows: readonly object[]): Promise<void> {
  for (const row of rows) await printJson(row);
}

export function secondsText(time: string | null): string {
  return time === null ? "never" : `${time.slice(0, 19)}Z`;
}

export function decimalText(value: number | null): string {
  return value === null ? "" : value.toFixed(2).replace(/^-(?=0\.00)/, "");
}

export function placeText({ pos_x, pos_y }: Pick<Alert, "pos_x" | "pos_y">): string {
  return pos_x === null || pos_y === null ? "" : `${decimalText(pos_x)}, ${decimalText(pos_y)}`;
}
