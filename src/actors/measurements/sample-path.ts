import { conditionsOf, type SamplingKeys } from "../../config/measurement.js";
import { plainOf } from "../../formats/payload-value.js";
import { asSample } from "../../plugins/measurements/json-sample.js";
import type { JsonValue } from "../../record/record.js";
import { Mutex } from "../../support/mutex.js";
import type { AskedCondition } from "./asked-condition.js";
import type { IncidentBuffer, Taken } from "./incident-buffer.js";
import { type Outbox, QUEUE_MAX } from "./outbox.js";
import type { SampleCheck } from "./sample-check.js";

/** Decides which of a Measurement's samples pass, from what its Conditions say of each. */
export class Gating {
  readonly #keys: SamplingKeys;
  readonly #all: readonly string[];
  readonly #any: readonly string[];
  readonly #none: readonly string[];
  readonly #listed: readonly string[];
  /** How many samples may still skip the Conditions. */
  #free: number;
  #gate: string | undefined;
  /** The samples that have passed since the Conditions last failed. */
  #stretch = 0;

  constructor(given: SamplingKeys) {
    // As in DC, an incident gets every sample.
    const open = { gate_condition: undefined, init_max_measurements: 0 };
    const keys = given.buffer_duration_sec > 0 ? { ...given, ...open } : given;
    this.#keys = keys;
    this.#all = [...(keys.if_all_conditions ?? []), ...(keys.if_all ?? [])];
    this.#any = [...(keys.if_any_conditions ?? []), ...(keys.if_any ?? [])];
    this.#none = [...(keys.if_none_conditions ?? []), ...(keys.if_none ?? [])];
    this.#gate = keys.gate_condition || undefined;
    const listed = conditionsOf({ ...keys, gate_condition: undefined });
    const { init_max_measurements: first = listed.length > 0 ? -1 : 0 } = keys;
    this.#free = first === 0 ? Number.POSITIVE_INFINITY : Math.max(0, first);
    this.#listed = first === 0 || keys.condition_max_measurements < 0 ? [] : listed;
  }

  /** The Conditions whose verdicts the next sample needs. */
  get asked(): readonly string[] {
    return this.#gate === undefined ? this.#listed : [...new Set([this.#gate, ...this.#listed])];
  }

  /** No sample will ever pass again. */
  get isExhausted(): boolean {
    return this.#free === 0 && this.#listed.length === 0;
  }

  /** Why the sample is held back, or undefined when it passes. A failed Condition has no verdict. */
  evaluate(verdicts: ReadonlyMap<string, boolean>): string | undefined {
    const holds = (id: string): boolean => verdicts.get(id) === true;
    if (this.#gate !== undefined && !holds(this.#gate)) return "gate_condition";
    this.#gate = undefined;
    if (this.#free > 0) {
      this.#free--;
      return undefined;
    }
    if (this.isExhausted) return "init_max_measurements";
    if (!this.#listed.every((id) => verdicts.has(id))) return "condition_error";
    const any = this.#any.length === 0 || this.#any.some(holds);
    if (!any || !this.#all.every(holds) || this.#none.some(holds)) {
      this.#stretch = 0;
      return "condition";
    }
    const most = this.#keys.condition_max_measurements;
    return most > 0 && ++this.#stretch > most ? "condition_max_measurements" : undefined;
  }
}

type Sample = Record<string, unknown>;

export interface SamplePathDeps {
  readonly gating: Gating;
  readonly conditions: ReadonlyMap<string, AskedCondition>;
  readonly check: SampleCheck | undefined;
  readonly outbox: Outbox;
  shape(sample: Sample): Sample;
  /** Only where the plugin wants to hear of samples that are not published. */
  readonly discard?: (sample: unknown) => void;
}

const NO_VERDICTS: ReadonlyMap<string, boolean> = new Map();

/** Takes a Measurement's samples, in order, past its Conditions and its schema to its outbox. */
export class SamplePath {
  /** While it is set, it takes the samples in place of the outbox. */
  buffer: IncidentBuffer | undefined;
  readonly #deps: SamplePathDeps;
  readonly #mutex = new Mutex();
  #last: Promise<void> | undefined;
  #waiting = 0;

  constructor(deps: SamplePathDeps) {
    this.#deps = deps;
  }

  /** Resolves when the samples so far have their verdicts. Undefined when they have. */
  get pending(): Promise<void> | undefined {
    return this.#waiting > 0 ? this.#last : undefined;
  }

  offer(given: unknown, taken: Taken): void {
    const { gating, outbox, discard } = this.#deps;
    try {
      const sample = asSample(plainOf(given));
      if (!sample || Object.values(sample).every((value) => value === undefined)) return;
      if (this.#waiting === 0 && gating.asked.length === 0) this.#pass(sample, taken, NO_VERDICTS);
      else if (this.#waiting >= QUEUE_MAX.items) {
        outbox.overflow();
        discard?.(sample);
      } else {
        this.#waiting++;
        this.#last = this.#mutex.runExclusive(() => this.#ask(sample, taken));
      }
    } catch (error) {
      outbox.fault("error", error);
      discard?.(given);
    }
  }

  /** Every Condition is asked, even when one has settled it: some compare with the last sample. */
  async #ask(sample: Sample, taken: Taken): Promise<void> {
    const { gating, conditions, outbox, discard } = this.#deps;
    const verdicts = new Map<string, boolean>();
    for (const id of gating.asked) {
      const verdict = await conditions.get(id)?.holds(sample);
      if (verdict !== undefined) verdicts.set(id, verdict);
    }
    try {
      this.#pass(sample, taken, verdicts);
    } catch (error) {
      outbox.fault("error", error);
      discard?.(sample);
    }
    this.#waiting--;
  }

  #pass(sample: Sample, taken: Taken, verdicts: ReadonlyMap<string, boolean>): void {
    const { gating, check, shape, outbox, discard } = this.#deps;
    const cause = gating.evaluate(verdicts);
    if (cause !== undefined) {
      outbox.filter(cause);
      discard?.(sample);
      return;
    }
    const misfit = check?.(sample);
    if (this.buffer) {
      const paths = discard && (sample.local_paths as JsonValue | undefined);
      this.buffer.hold(shape(sample), taken, discard?.bind(undefined, sample), paths);
    } else if (!outbox.publish(shape(sample), taken.time, taken.origin)) discard?.(sample);
    if (misfit) outbox.fault("schema", `published, though it does not fit its schema: ${misfit}`);
  }
}
