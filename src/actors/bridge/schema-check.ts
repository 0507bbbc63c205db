import { describeFault, type Fault, refuse } from "../../config/faults.js";
import { isExcluded, optionsFor } from "../../config/inputs.js";
import type { Config } from "../../config/model.js";
import { dropFault } from "../../formats/drop-fields.js";
import type { Dataset } from "../../plugins/datasets/dataset.js";
import type { Channel } from "../../record/record.js";
import { LogLimiter } from "../../support/log-limiter.js";
import type { Runtime } from "../runtime.js";
import { RuleFieldCheck } from "./rule-field-check.js";

/** A message names a topic, and topics have no limit, so the warnings need one. */
const WARNING_LIMITS = { periodMs: Number.POSITIVE_INFINITY, kindsMax: 1000 };

interface Verdict {
  readonly fatal: Fault[];
  fitsSome: boolean;
}

/** Holds each Dataset and each `drop` against each schema that it will read, as soon as that is known. */
export class SchemaCheck {
  readonly #config: Config;
  readonly #datasets: readonly Dataset[];
  readonly #log: LogLimiter;
  /** Only until the engine has started. From then on a fault parks Records, and stops nothing. */
  #verdicts: Map<Dataset, Verdict> | undefined = new Map();

  readonly #dropFaults = new Map<string, Fault>();
  readonly #ruleFields: RuleFieldCheck;

  constructor(config: Config, datasets: ReadonlyMap<string, Dataset>, { log, clock }: Runtime) {
    this.#config = config;
    this.#ruleFields = new RuleFieldCheck(config);
    this.#datasets = [...datasets.values()];
    this.#log = new LogLimiter(log, clock, WARNING_LIMITS);
  }

  check(source: string, channel: Channel): void {
    this.#checkDrops(channel);
    if (this.#verdicts) this.#ruleFields.check(channel);
    for (const [index, dataset] of this.#datasets.entries()) {
      if (!dataset.matches(source, channel.topic)) continue;
      const verdict = this.#verdicts?.get(dataset) ?? { fatal: [], fitsSome: false };
      const faults = dataset.check(channel);
      for (const { path, message, fatal } of faults) {
        const fault = { path: ["datasets", index, ...path], message };
        if (fatal && this.#verdicts) verdict.fatal.push(fault);
        else this.#warn(fault, fatal);
      }
      verdict.fitsSome ||= !faults.some(({ fatal }) => fatal);
      this.#verdicts?.set(dataset, verdict);
    }
  }

  /** Refuses a Dataset that fits none of the Records that are known to come, a wrong `drop`, and a Rule's wrong field. */
  conclude(): void {
    const verdicts = [...(this.#verdicts?.values() ?? [])];
    this.#verdicts = undefined;
    refuse(this.#config, [
      ...verdicts.flatMap(({ fatal, fitsSome }) => (fitsSome ? [] : fatal)),
      ...this.#dropFaults.values(),
      ...this.#ruleFields.faults(),
    ]);
    for (const fault of verdicts.flatMap(({ fatal }) => fatal)) this.#warn(fault, true);
  }

  #checkDrops(channel: Channel): void {
    const takers = this.#config.destinations.filter((entry) => !isExcluded(entry, channel.topic));
    for (const { drop, path } of takers.flatMap((entry) => optionsFor(entry, channel.topic))) {
      for (const [index, field] of drop.entries()) {
        const message = dropFault(channel, field);
        if (message === undefined) continue;
        const fault = { path: [...path, "drop", index], message };
        if (this.#verdicts) this.#dropFaults.set(JSON.stringify(fault), fault);
        else this.#warn(fault, true);
      }
    }
  }

  #warn(fault: Fault, fatal: boolean): void {
    const message = describeFault(this.#config, fault);
    this.#log.warn(
      { outcome: fatal ? "its Records are parked" : "stored as NULL" },
      message,
      message,
    );
  }
}
