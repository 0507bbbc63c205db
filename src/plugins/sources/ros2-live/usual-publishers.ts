import type { Channel } from "../../../record/record.js";

export const GID_ATTRIBUTE = "ros2.gid";

/** Each channel has to be defined in the log, so publishers that take turns share one. */
const SAMPLES_IN_A_ROW = 100;

interface RecentPublishers {
  lastGid: string;
  inARow: number;
  usual?: { readonly gid: string; readonly channel: Channel };
}

/**
 * Most topics have one publisher. That publisher's id goes into the channel. In each Record, the
 * id would be a tenth of what the log writes for an Imu message.
 */
export class UsualPublishers {
  readonly #seen = new WeakMap<Channel, RecentPublishers>();

  /** A channel that also has this id, or undefined when the Record must carry the id. */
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
