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
  /** The Alert of one part of the robot, of the type `<id>:<name>`. For `receive` and `tick`. */
  part(name: string): RuleAlert;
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
  /** Called about four times a second, with the robot's time: that of its Records, in milliseconds. */
  tick?(nowMs: number, alert: RuleAlert): void;
  /** Gets each reading whose pose is not finite, or is marked as lost by its publisher. @internal */
  unusable?(reading: Reading, alert: RuleAlert, cause: "not_finite" | "lost"): void;
  /** On a server: how long the robot's link has sent no health, and how often it should. @internal */
  link?(downMs: number, intervalMs: number, alert: RuleAlert): void;
}

/** State that all of one robot's instances of a Rule share. A closed gate does not reset it. @internal */
export interface RuleObserver {
  receive(record: DcRecord): void;
}

/** What the engine knows of a robot besides its Records. @internal */
export interface RobotFacts {
  /** Whether a recording or the ROS graph has such a topic for the robot, with or without messages. */
  hasTopic(patterns: readonly string[]): boolean;
  /** Whether the robot's own engine runs this Rule too, and sends its Alerts here. */
  runsRuleItself(): boolean;
}

export interface RuleContext {
  /** The entry's `id`, which is the type of its Alerts. */
  readonly id: string;
  readonly robot: string;
  readonly log: Logger;
  /** What the definition's `observer` has made for this robot. @internal */
  readonly observer?: RuleObserver | undefined;
}

export interface RuleDefinition<Kind extends string = string, Config = unknown, Input = unknown> {
  readonly role: "rule";
  readonly kind: Kind;
  readonly description?: string;
  /** The schema of its own keys in an entry's `config`, beside those that all Rules have. */
  readonly config?: z.ZodType<Config, Input>;
  /** The topics that `receive` gets. `/battery` is also each robot's `/<id>/battery`. */
  inputs?(config: Config): readonly TopicInput[];
  /** A Rule without `inputs` that needs a path in the odometry. @internal */
  odometryField?(config: Config): TopicInput["field"];
  /** The globs that its observer gets, in whichever namespace a robot has them. @internal */
  observes?(config: Config): readonly string[];
  /** @internal */
  observer?(config: Config, facts: RobotFacts): RuleObserver | undefined;
  /** The default of the key `settle`, in milliseconds. @internal */
  settleMs?(config: Config): number;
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
