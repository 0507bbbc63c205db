import type { z } from "zod";
import type { DcRecord } from "../../record/record.js";
import type { CollectorContext, TopicInput } from "./measurement.js";

/** Each Measurement that lists a Condition has an instance of its own. */
export interface Condition {
  /** Gets each Record of its inputs, in order. */
  receive?(record: DcRecord): void;
  /** Asked once for each sample, as the Measurement gave it. */
  holds(sample: unknown): Promise<boolean> | boolean;
}

export interface ConditionDefinition<
  Kind extends string = string,
  Config = unknown,
  Input = unknown,
> {
  readonly role: "condition";
  readonly kind: Kind;
  readonly description?: string;
  /** The schema of an entry's `config`. Without one, `config` must be empty. */
  readonly config?: z.ZodType<Config, Input>;
  inputs?(config: Config): readonly TopicInput[];
  create(config: Config, context: CollectorContext): Promise<Condition> | Condition;
}

/**
 * @example
 * const hot = defineCondition({
 *   kind: "hot",
 *   create: () => ({ holds: (sample) => (sample as { celsius: number }).celsius > 80 }),
 * });
 */
export function defineCondition<const Kind extends string, Config = unknown, Input = unknown>(
  definition: Omit<ConditionDefinition<Kind, Config, Input>, "role">,
): ConditionDefinition<Kind, Config, Input> {
  return { ...definition, role: "condition" };
}
