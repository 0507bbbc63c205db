import { conditionsOf, type SamplingKeys } from "../../config/measurement.js";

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
  get isSpent(): boolean {
    return this.#free === 0 && this.#listed.length === 0;
  }

  /** Why the sample is held back, or undefined when it passes. A failed Condition has no verdict. */
  judge(verdicts: ReadonlyMap<string, boolean>): string | undefined {
    const holds = (id: string): boolean => verdicts.get(id) === true;
    if (this.#gate !== undefined && !holds(this.#gate)) return "gate_condition";
    this.#gate = undefined;
    if (this.#free > 0) {
      this.#free--;
      return undefined;
    }
    if (this.isSpent) return "init_max_measurements";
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
