import type { ConditionEntry } from "../../config/model.js";
import type { Condition } from "../../plugins/api/condition.js";
import type { DcRecord } from "../../record/record.js";
import { topicTest } from "../../record/record.js";
import { messageOf } from "../../support/errors.js";
import type { Outbox } from "./outbox.js";
import type { TimeLimit } from "./time-limit.js";

/** One Measurement's instance of a Condition. Its faults are counted as that Measurement's. */
export class AskedCondition {
  readonly #id: string;
  readonly #condition: Condition;
  readonly #listensTo: (topic: string) => boolean;
  readonly #limit: TimeLimit;
  readonly #outbox: Pick<Outbox, "fault">;

  constructor(
    entry: ConditionEntry,
    condition: Condition,
    limit: TimeLimit,
    outbox: Pick<Outbox, "fault">,
  ) {
    this.#id = entry.id;
    this.#condition = condition;
    this.#listensTo = topicTest(entry.inputs);
    this.#limit = limit;
    this.#outbox = outbox;
  }

  receive(record: DcRecord): void {
    if (!this.#listensTo(record.topic)) return;
    try {
      const result: unknown = this.#condition.receive?.(record);
      if (result instanceof Promise) result.catch((error) => this.#failed(error));
    } catch (error) {
      this.#failed(error);
    }
  }

  /** Undefined when it fails. */
  async holds(sample: unknown): Promise<boolean | undefined> {
    try {
      return Boolean(await this.#limit.call(() => this.#condition.holds(sample)));
    } catch (error) {
      this.#failed(error);
      return undefined;
    }
  }

  #failed(error: unknown): void {
    this.#outbox.fault("condition", `the Condition "${this.#id}" failed: ${messageOf(error)}`);
  }
}
