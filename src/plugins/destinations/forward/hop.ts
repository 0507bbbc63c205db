import { createHash, randomBytes } from "node:crypto";
import { z } from "zod";
import type { Place } from "../../../protocols/forward/extension.js";
import type { PackedRecords } from "../../../protocols/forward/raw-records.js";
import type { BatchContext } from "../../api/destination.js";

const noteSchema = z.object({
  format: z.literal(1),
  hop: z.string(),
  first: z.int(),
  digest: z.string(),
});

/** A digest of the ids, in order. */
function digestOf({ serials, channels }: PackedRecords): string {
  const hash = createHash("sha256").update(new Float64Array(serials));
  let prefix: string | undefined;
  channels.forEach((channel, index) => {
    if (channel.idPrefix !== prefix) hash.update(JSON.stringify([index, channel.idPrefix]));
    prefix = channel.idPrefix;
  });
  return hash.digest("base64url").slice(0, 22);
}

/**
 * Numbers the Records that go to a dc-engine. The server drops every number below the highest that
 * it has taken, so a number never stands for two Records, and none is passed over undelivered.
 */
export class Hop {
  /** Never stored, so that no copy of the data folder can continue this hop. */
  #id: string | undefined;
  /** Undefined from the start of a batch until it is acknowledged. */
  #next: number | undefined;

  /**
   * The number of the batch's first Record. The number is on disk before anything is sent under it.
   */
  async begin(batch: BatchContext, records: PackedRecords): Promise<Place> {
    const digest = digestOf(records);
    const { data: earlier } = noteSchema.safeParse(batch.remembered);
    const place = earlier?.digest === digest ? earlier : this.#unused();
    const { hop, first } = place;
    if (hop === this.#id) this.#next = undefined;
    // An earlier note is stored again, since the earlier attempt may have failed to store it.
    await batch.remember({ format: 1, hop, first, digest });
    return { hop, first };
  }

  acknowledged({ hop, first }: Place, count: number): void {
    if (hop === this.#id) this.#next = first + count;
  }

  #unused(): Place {
    if (this.#id === undefined || this.#next === undefined) {
      this.#id = randomBytes(12).toString("base64url");
      this.#next = 0;
    }
    return { hop: this.#id, first: this.#next };
  }
}
