import { describeFault, type Fault, refuse } from "../../config/faults.js";
import type { Config } from "../../config/model.js";
import type { Dataset } from "../../plugins/datasets/dataset.js";
import type { Channel } from "../../record/record.js";
import { LogLimiter } from "../../support/log-limiter.js";
import type { Runtime } from "../runtime.js";

/** A message names a topic, and topics have no limit, so the warnings need one. */
const WARNING_LIMITS = { periodMs: Number.POSITIVE_INFINITY, kindsMax: 1000 };

interface Verdict {
  readonly fatal: Fault[];
  fitsSome: boolean;
}

/** Holds each Dataset against each schema that it will read, as soon as that is known. */
export class DatasetCheck {
  readonly #config: Config;
  readonly #datasets: readonly Dataset[];
  readonly #log: LogLimiter;
  /** Only until the engine has started. From then on a fault parks Records, and stops nothing. */
  #verdicts: Map<Dataset, Verdict> | undefined = new Map();

  constructor(config: Config, datasets: ReadonlyMap<string, Dataset>, { log, clock }: Runtime) {
    this.#config = config;
    this.#datasets = [...datasets.values()];
    this.#log = new LogLimiter(log, clock, WARNING_LIMITS);
  }

  check(source: string, channel: Channel): void {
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

  /** Refuses a Dataset that could not make a row of any of the Records that are known to come. */
  conclude(): void {
    const verdicts = [...(this.#verdicts?.values() ?? [])];
    this.#verdicts = undefined;
    refuse(
      this.#config,
      verdicts.flatMap(({ fatal, fitsSome }) => (fitsSome ? [] : fatal)),
    );
    for (const fault of verdicts.flatMap(({ fatal }) => fatal)) this.#warn(fault, true);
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
