import { BadRecordError, messageOf } from "../../record/errors.js";
import type { DcRecord } from "../../record/record.js";
import type { BatchCalls, DestinationBatch, Draft } from "../destination.js";

/** Gives two things in turn: one for the draft that is being written, and one for the next. */
export function inTurns<Memory>(make: () => Memory): () => Memory {
  const both: Memory[] = [];
  let turn = 0;
  return () => {
    turn = 1 - turn;
    both[turn] ??= make();
    return both[turn] as Memory;
  };
}

/** Makes a `beginDraft`. Clearing after the write lets go of what a large batch took. */
export function draftsOf<Memory extends Pick<Draft, "add"> & { clear(): void }>(
  make: () => Memory,
  write: (memory: Memory, batch: BatchCalls) => Promise<void>,
): () => Draft {
  const next = inTurns(make);
  return () => {
    const memory = next();
    memory.clear();
    return {
      add: (records) => memory.add(records),
      write: (batch) => write(memory, batch).finally(() => memory.clear()),
    };
  };
}

export function addOrRefuse(draft: Pick<Draft, "add">, records: readonly DcRecord[]): void {
  try {
    draft.add(records);
  } catch (error) {
    throw new BadRecordError(messageOf(error));
  }
}

/** The `write` of a Destination that has drafts. */
export async function writeAsDraft(draft: Draft, batch: DestinationBatch): Promise<void> {
  addOrRefuse(draft, batch.records);
  await draft.write(batch);
}
