import { cutShort } from "../../actors/inspector/presentable.js";
import type { Runtime } from "../../actors/runtime.js";
import { ownerIdOf } from "../../actors/shipper/commit/requeue.js";
import { codecFor } from "../../formats/payload.js";
import { millisOf } from "../../record/record.js";
import { DataFolder } from "../../storage/data-folder.js";
import type { Letter } from "../../storage/dead-letters.js";
import type { Mask } from "../../support/redact.js";
import type { DeadLetter, DeadLetterList } from "../api.js";

const LETTERS_MAX = 200;
const PAYLOAD_BYTES = 4096;
const PREVIEW_CHARACTERS = 400;

/** A payload is often parked because it cannot be decoded, and then its bytes are shown. */
async function previewOf(folder: DataFolder, { channel, payload }: Letter): Promise<string> {
  try {
    return codecFor(await folder.channels.read(channel)).json(payload);
  } catch {
    const text = payload.toString();
    return /[^\P{Cc}\s]|\uFFFD./u.test(text)
      ? payload.toString("hex").replace(/..\B/g, "$& ")
      : text;
  }
}

async function inFolder<Value>(
  dir: string,
  runtime: Runtime,
  read: (folder: DataFolder) => Promise<Value> | Value,
): Promise<Value> {
  // The checkpoint names the Destinations, so the log need not be read.
  const folder = new DataFolder(dir, runtime);
  const checkpoint = await folder.slots.read();
  if (checkpoint !== undefined) folder.ledger.restore(checkpoint);
  try {
    return await read(folder);
  } finally {
    folder.deadLetters.close();
  }
}

function placesIn({ deadLetters, ledger }: DataFolder): DeadLetterList["places"] {
  return deadLetters
    .byOwner()
    .map((one) => ({ role: one.role, from: ownerIdOf(ledger, one), count: one.count }))
    .sort((a, b) => b.count - a.count);
}

export function readPlaces(dir: string, runtime: Runtime): Promise<DeadLetterList["places"]> {
  return inFolder(dir, runtime, placesIn);
}

export function readDeadLetters(
  dir: string,
  runtime: Runtime,
  mask: Mask,
): Promise<DeadLetterList> {
  return inFolder(dir, runtime, async (folder) => {
    const letters: DeadLetter[] = [];
    for (const letter of folder.deadLetters.newest(LETTERS_MAX, PAYLOAD_BYTES)) {
      const { id, topic, cause } = letter;
      letters.push({
        id,
        from: ownerIdOf(folder.ledger, letter),
        topic,
        time_ms: millisOf(letter.time),
        cause,
        reason: mask(letter.reason),
        bytes: Number(letter.bytes),
        preview: cutShort(mask(await previewOf(folder, letter)), PREVIEW_CHARACTERS),
      });
    }
    return { total: folder.deadLetters.counts().kept, places: placesIn(folder), letters };
  });
}
