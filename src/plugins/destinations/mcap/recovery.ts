/**
 * What makes each Record land once. A batch is written to parts, and is then committed by a small
 * file beside them, which names the batch and the place where it ends. A part gets its final name
 * only after that. So a crash leaves a batch that is whole and known, or one that can be cut off.
 */
import { join } from "node:path";
import { damageOf } from "../../../formats/recordings/recording.js";
import { readIfPresent, replaceDurably, systemDisk } from "../../../storage/disk.js";
import { isCount, isText, objectOf, parseShaped } from "../../../storage/shape.js";
import type { DestinationContext } from "../../api/destination.js";
import { METADATA_FILE } from "./metadata.js";
import { endPart, PART_ENDING, publishPart, splitNumberOf } from "./split.js";

const COMMIT_FILE = ".dc-engine-commit";

export interface BagCommit {
  /** The random name that the last whole batch has given to `remember`. */
  readonly batch: string;
  /** The number of the split in which that batch ends, and that split's length there. */
  readonly split: number;
  readonly bytes: number;
}

const isBagCommit = objectOf({ batch: isText, split: isCount, bytes: isCount });

export function writeCommit(dir: string, commit: BagCommit): Promise<void> {
  return replaceDurably(systemDisk, join(dir, COMMIT_FILE), JSON.stringify(commit));
}

/** Finishes the parts as far as they are committed, and removes the rest. */
export async function recoverBag(dir: string, context: DestinationContext): Promise<BagCommit> {
  const names = await systemDisk.list(dir);
  const stored = await readIfPresent(systemDisk, join(dir, COMMIT_FILE));
  const isOurs = stored || names.some((name) => splitNumberOf(name) !== undefined);
  if (!isOurs && names.includes(METADATA_FILE)) {
    throw new Error(`${dir} holds another recorder's bag; choose another path`);
  }
  const commit = stored && parseShaped<BagCommit>(stored.toString(), isBagCommit);
  for (const name of names.filter((one) => one.endsWith(PART_ENDING)).sort()) {
    const [part, number] = [join(dir, name), splitNumberOf(name.slice(0, -PART_ENDING.length))];
    if (number === undefined) continue;
    // Without a commit file nothing says what may be cut off, so all is kept.
    const { split, bytes } = commit ?? { split: number, bytes: Number.POSITIVE_INFINITY };
    if (number > split || (number === split && bytes === 0)) {
      await systemDisk.remove(part);
      continue;
    }
    if (number === split) {
      await endPart(part, bytes, context.ageMs()).catch((error) => {
        context.log.warn({ cause: damageOf(error) }, `${part} is damaged, and is kept as it is`);
      });
    }
    await publishPart(part);
  }
  if (commit) return commit;
  const numbers = names.map((name) => splitNumberOf(name.replace(PART_ENDING, "")) ?? 0);
  const first = { batch: "", split: numbers.reduce((a, b) => Math.max(a, b), 0), bytes: 0 };
  await writeCommit(dir, first);
  return first;
}
