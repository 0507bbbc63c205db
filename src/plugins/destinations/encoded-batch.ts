import type { DcRecord } from "../../record/record.js";
import { BadRecordError, messageOf } from "../../support/errors.js";
import type { BatchCalls, DestinationBatch, EncodedBatch } from "../api/destination.js";

/** What a draft is made in. */
export type BatchEncoder = Omit<EncodedBatch, "write">;

/** Makes a `beginDraft` that uses two memories in turn: one is being written, and one is the next. */
export function encodedBatchesOf<Memory extends BatchEncoder>(
  make: () => Memory,
  write: (memory: Memory, batch: BatchCalls) => Promise<void>,
): () => EncodedBatch {
  const both: Memory[] = [];
  let turn = 0;
  return () => {
    turn = 1 - turn;
    const memory = both[turn] ?? make();
    both[turn] = memory;
    memory.clear();
    return {
      get size(): number {
        return memory.size;
      },
      add: (records) => memory.add(records),
      write: (batch) => write(memory, batch),
      clear: () => memory.clear(),
    };
  };
}

/** Has the Records in the memory while `work` runs. One that cannot be added is a `BadRecordError`. */
export async function withRecordsIn<Result>(
  memory: BatchEncoder,
  records: readonly DcRecord[],
  work: () => Promise<Result>,
): Promise<Result> {
  try {
    addOrRefuse(memory, records);
    return await work();
  } finally {
    memory.clear();
  }
}

function addOrRefuse(memory: BatchEncoder, records: readonly DcRecord[]): void {
  try {
    memory.add(records);
  } catch (error) {
    throw new BadRecordError(messageOf(error));
  }
}

/** The `write` of a Destination whose drafts need no other. */
export function encodeAndWrite(draft: EncodedBatch, batch: DestinationBatch): Promise<void> {
  return withRecordsIn(draft, batch.records, () => draft.write(batch));
}
