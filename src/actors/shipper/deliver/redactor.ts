import { droppedFields } from "../../../config/inputs.js";
import type { Inputs } from "../../../config/model.js";
import { type FieldDropper, fieldDropper } from "../../../formats/drop-fields.js";
import { type RoutedChannel, type RoutedRecord, routedChannel } from "../../../record/routed.js";
import type { LogLimiter } from "../../../support/log-limiter.js";

interface Redaction {
  readonly channel: RoutedChannel;
  readonly dropper: FieldDropper;
}

/**
 * Applies a Destination's `drop` to each Record as it is read from the log. So the present
 * configuration also holds for an older backlog, and for dead letters that are retried.
 */
export class Redactor {
  readonly #entry: Inputs;
  readonly #warnings: LogLimiter;
  /** Null for a channel that loses no field, and the error for one that cannot lose them. */
  readonly #redactions = new WeakMap<RoutedChannel, Redaction | Error | null>();

  constructor(entry: Inputs, warnings: LogLimiter) {
    this.#entry = entry;
    this.#warnings = warnings;
  }

  /** Throws `BadRecordError` for a Record whose fields cannot be taken out. */
  redact(record: RoutedRecord): RoutedRecord {
    const redaction = this.#redactionOf(record.channel);
    if (redaction === null) return record;
    if (redaction instanceof Error) throw redaction;
    const { channel, dropper } = redaction;
    const payload = dropper.drop(record.payload);
    for (const field of dropper.unseen) {
      const message = `no Record of ${channel.topic} has had the field "${field}" to drop so far`;
      this.#warnings.warn({ topic: channel.topic }, message, message);
    }
    return { ...record, channel, payload };
  }

  #redactionOf(channel: RoutedChannel): Redaction | Error | null {
    let redaction = this.#redactions.get(channel);
    if (redaction !== undefined) return redaction;
    try {
      const fields = droppedFields(this.#entry, channel.topic);
      const dropper = fields.length > 0 ? fieldDropper(channel, fields) : null;
      redaction = dropper && {
        dropper,
        channel: routedChannel({ ...channel, schema: dropper.schema, encoding: dropper.encoding }),
      };
    } catch (error) {
      redaction = error as Error;
    }
    this.#redactions.set(channel, redaction);
    return redaction;
  }
}
