import type { Config } from "../../config/model.js";
import type { RuleEntry } from "../../config/rule-engine.js";
import type { TopicInput } from "../../plugins/api/measurement.js";
import type { DcRecord } from "../../record/record.js";
import { messageOf } from "../../support/errors.js";
import { AskedCondition } from "../measurements/asked-condition.js";
import { collectorContext } from "../measurements/collector-context.js";
import { TimeLimit } from "../measurements/time-limit.js";
import type { Runtime } from "../runtime.js";
import type { Faults } from "./faults.js";

export interface GateDeps {
  readonly runtime: Runtime;
  readonly faults: Faults;
  readonly config: Config;
}

/** Bounds a Condition's answer, because the robot's readings wait for it. */
const ANSWER_MS_MAX = 1000;

/** The inputs, and each of them in the robot's namespace. */
export function withNamespace<Input extends TopicInput>(
  inputs: readonly Input[],
  robot: string,
): Input[] {
  return inputs.flatMap((input) => [input, { ...input, topic: `/${robot}${input.topic}` }]);
}

/** One robot's instances of a Rule's Conditions. */
export class Gate {
  /**
   * The result for the last sample. A gate starts open, so that a robot that never reports is
   * noticed.
   */
  isOpen = true;
  readonly #entry: RuleEntry;
  readonly #conditions = new Map<string, AskedCondition>();
  readonly #created: Promise<void>;
  #timeMs = 0;

  constructor(entry: RuleEntry, robot: string, deps: GateDeps) {
    this.#entry = entry;
    this.#created = this.#create(robot, deps);
  }

  async receive(record: DcRecord): Promise<void> {
    await this.#created;
    this.#timeMs = Number(record.time) / 1e6;
    for (const condition of this.#conditions.values()) condition.receive(record);
  }

  /** A Condition that fails leaves the gate open: a false Alert is better than a missed Alert. */
  async ask(sample: unknown, timeMs: number): Promise<void> {
    await this.#created;
    this.#timeMs = timeMs;
    const verdicts = new Map<string, boolean | undefined>();
    for (const [id, condition] of this.#conditions) verdicts.set(id, await condition.holds(sample));
    const { if_all, if_any, if_none } = this.#entry.settings;
    const mayHold = (id: string): boolean => verdicts.get(id) !== false;
    this.isOpen =
      if_all.every(mayHold) &&
      (if_any.length === 0 || if_any.some(mayHold)) &&
      !if_none.some((id) => verdicts.get(id));
  }

  async #create(robot: string, { runtime, config, faults }: GateDeps): Promise<void> {
    const { clock, log } = runtime;
    const now = (): bigint => BigInt(Math.round(this.#timeMs * 1e6));
    for (const entry of this.#entry.conditions) {
      const { id, definition, inputs } = entry;
      const context = collectorContext(config, { id, log, clock, now });
      try {
        const condition = await definition.create(entry.config, context);
        const own = { ...entry, inputs: withNamespace(inputs, robot) };
        const limit = new TimeLimit(clock, ANSWER_MS_MAX);
        this.#conditions.set(id, new AskedCondition(own, condition, limit, faults));
      } catch (error) {
        faults.fault("condition", `the Condition "${id}" failed: ${messageOf(error)}`);
      }
    }
  }
}
