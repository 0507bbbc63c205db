import type { Channel } from "../../../record/record.js";
import { GID_ATTRIBUTE } from "./schemas.js";

/** Each block of the log repeats its channels, so publishers that take turns share one. */
const SAMPLES_IN_A_ROW = 100;

interface Seen {
  lastGid: string;
  inARow: number;
  usual?: { readonly gid: string; readonly channel: Channel };
}

/**
 * Most topics have one publisher. Its id then goes into the channel and not into each Record,
 * where it would be a tenth of what the log writes for an Imu message.
 */
export class UsualPublishers {
  readonly #seen = new WeakMap<Channel, Seen>();

  /** A channel that also has this id, or undefined when the Record has to carry it. */
  channelFor(general: Channel, gid: string): Channel | undefined {
    let seen = this.#seen.get(general);
    if (!seen) {
      seen = { lastGid: gid, inARow: 0 };
      this.#seen.set(general, seen);
    }
    seen.inARow = gid === seen.lastGid ? seen.inARow + 1 : 1;
    seen.lastGid = gid;
    if (seen.usual?.gid === gid) return seen.usual.channel;
    if (seen.inARow < SAMPLES_IN_A_ROW) return undefined;
    const channel = { ...general, attrs: { ...general.attrs, [GID_ATTRIBUTE]: gid } };
    seen.usual = { gid, channel };
    return channel;
  }
}
