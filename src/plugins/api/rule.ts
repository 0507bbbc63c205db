import type { z } from "zod";
import type { Reading } from "../../record/reading.js";
import type { DcRecord } from "../../record/record.js";
import type { Logger } from "../../support/logger.js";
import type { TopicInput } from "./measurement.js";

/** One Rule's Alert for one robot. Only a change has an effect, so say it as often as it holds. */
export interface RuleAlert {
  /** Also true for an Alert that an earlier run, or another process, left unresolved. */
  readonly isOpen: boolean;
  /** Where the robot was when it opened, if that is known. */
  readonly position: { readonly x: number; readonly y: number } | undefined;
  /** `agoMs` dates it before what the Rule has just been given. */
  open(message?: string, agoMs?: number): void;
  resolve(agoMs?: number): void;
}

/**
 * Each robot has an instance of its own; of a Rule that has only `read`, each of its Odometry
 * topics has one. All calls are in order, and must not wait.
 */
export interface Rule {
  /** Gets each reading of the robot's odometry. */
  read?(reading: Reading, alert: RuleAlert): void;
  /** Gets each of the robot's Records on its `inputs`. */
  receive?(record: DcRecord, alert: RuleAlert): void;
  /** Called as time passes without a reading, with how long that has been. */
  silence?(quietMs: number, alert: RuleAlert): void;
}

export interface RuleContext {
  /** The entry's `id`, which is the type of its Alerts. */
  readonly id: string;
  readonly robot: string;
  readonly log: Logger;
}

export interface RuleDefinition<Kind extends string = string, Config = unknown, Input = unknown> {
  readonly role: "rule";
  readonly kind: Kind;
  readonly description?: string;
  /** The schema of its own keys in an entry's `config`, beside those that all Rules have. */
  readonly config?: z.ZodType<Config, Input>;
  /** The topics that `receive` gets. `/battery` is also each robot's `/<id>/battery`. */
  inputs?(config: Config): readonly TopicInput[];
  create(config: Config, context: RuleContext): Rule;
}

/**
 * @example
 * const outside = defineRule({
 *   kind: "outside",
 *   create: () => ({
 *     read({ x, y }, alert) {
 *       if (Math.hypot(x, y) > 50) alert.open("it has left the yard");
 *       else alert.resolve();
 *     },
 *   }),
 * });
 */
export function defineRule<const Kind extends string, Config = unknown, Input = unknown>(
  definition: Omit<RuleDefinition<Kind, Config, Input>, "role">,
): RuleDefinition<Kind, Config, Input> {
  return { ...definition, role: "rule" };
}
