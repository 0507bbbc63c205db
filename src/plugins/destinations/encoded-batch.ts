import type { DcRecord } from "../../record/record.js";
import { BadRecordError, messageOf } from "../../support/errors.js";
import type { BatchContext, EncodedBatch } from "../api/destination.js";

/** A buffer that Records are encoded into, and that is used again after `clear`. */
type BatchEncoder = Required<Omit<EncodedBatch, "write">>;

/**
 * Makes a `beginBatch` that uses two encoders in turn, since at most two batches are open. An
 * encoder gets `write` as a method, and is then the batch.
 */
export function encodedBatchesOf<Encoder extends BatchEncoder>(
  make: () => Encoder,
  write: (encoder: Encoder, context: BatchContext) => Promise<void>,
): () => EncodedBatch {
  const newBatch = (): Encoder & EncodedBatch => {
    const encoder = make();
    return Object.assign(encoder, { write: (context: BatchContext) => write(encoder, context) });
  };
  const both: (Encoder & EncodedBatch)[] = [];
  let turn = 0;
  return () => {
    turn = 1 - turn;
    const batch = both[turn] ?? newBatch();
    both[turn] = batch;
    batch.clear();
    return batch;
  };
}

/** Throws `BadRecordError` if one of the Records cannot be encoded. */
export function addOrRefuse(batch: Pick<EncodedBatch, "add">, records: readonly DcRecord[]): void {
  try {
    batch.add(records);
  } catch (error) {
    throw new BadRecordError(messageOf(error));
  }
}

/** Keeps the Records in the encoder while `work` runs. */
export async function withRecordsIn<Result>(
  encoder: BatchEncoder,
  records: readonly DcRecord[],
  work: () => Promise<Result>,
): Promise<Result> {
  try {
    addOrRefuse(encoder, records);
    return await work();
  } finally {
    encoder.clear();
  }
}
