import { ConfigError, messageOf, OptionError } from "../support/errors.js";
import type { Entry, KeyPath, Provenance } from "./entry-types.js";

const FAULTS_SHOWN_MAX = 20;

export interface Fault {
  readonly path: KeyPath;
  readonly message: string;
}

type Locator = Pick<Provenance, "locate" | "givenPath">;

/** Such as `robot.yaml:12:7: sources[0].config.paths: …`. */
export function describeFault({ locate, givenPath }: Locator, { path, message }: Fault): string {
  const steps = (givenPath?.(path) ?? path).map((step) =>
    typeof step === "number" ? `[${step}]` : `.${step}`,
  );
  return [locate(path), steps.join("").replace(/^\./, ""), message].filter(Boolean).join(": ");
}

/** Throws them all as one `ConfigError`, a line each. */
export function refuse(locator: Locator, faults: readonly Fault[]): void {
  if (faults.length === 0) return;
  const lines = faults.slice(0, FAULTS_SHOWN_MAX).map((fault) => describeFault(locator, fault));
  if (faults.length > lines.length) lines.push(`and ${faults.length - lines.length} more`);
  throw new ConfigError(lines.join("\n"));
}

/** Adds the entry's place to what a plugin says of its configuration. */
export async function blamingEntry<Value>(
  locator: Locator,
  { path }: Entry<unknown>,
  work: () => Promise<Value>,
): Promise<Value> {
  try {
    return await work();
  } catch (error) {
    const place = error instanceof OptionError ? [...path, "config", ...error.path] : path;
    const message = describeFault(locator, { path: place, message: messageOf(error) });
    throw new (error instanceof ConfigError ? ConfigError : Error)(message, { cause: error });
  }
}
