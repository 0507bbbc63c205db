import { plainOf } from "../../formats/payload-value.js";
import { asSample } from "../../plugins/measurements/json-sample.js";
import type { JsonValue } from "../../record/record.js";
import type { AskedCondition } from "./asked-condition.js";
import type { Gating } from "./gating.js";
import type { IncidentBuffer } from "./incident-buffer.js";
import { type Outbox, QUEUE_MAX } from "./outbox.js";
import type { SampleCheck } from "./sample-check.js";

type Sample = Record<string, unknown>;

export interface Taken {
  readonly time: bigint;
  readonly origin?: string;
}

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
  #last: Promise<void> = Promise.resolve();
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
        this.#last = this.#last.then(() => this.#ask(sample, taken));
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
    const cause = gating.judge(verdicts);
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
