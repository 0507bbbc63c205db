/**
 * How a small disk is shared. Each consumer (a store, the dead letters, a capture's folder, one
 * Destination's backlog) may keep eight times the space that is still free above `min_free`.
 *
 * So the largest consumer is the first to give way, equal demands get equal shares, and some space
 * always stays free for new Records. No consumer has to know of another, even in another process.
 * Network switches share their buffers like this, and call it a dynamic threshold.
 */
const BYTES_PER_SPARE_BYTE = 8;

/**
 * The most that a consumer may keep, where it has `ownBytes` now and the disk has `spareBytes`
 * free above `min_free`. `spareBytes` is negative on a disk that is below `min_free`.
 */
export function diskShareBytes(ownBytes: number, spareBytes: number): number {
  const availableBytes = ownBytes + spareBytes;
  // Other programs have filled the disk: to delete everything would still make no space.
  if (availableBytes <= 0) return ownBytes;
  return Math.floor((availableBytes * BYTES_PER_SPARE_BYTE) / (BYTES_PER_SPARE_BYTE + 1));
}

/** The share of a consumer that deletes its oldest data. It never fills its disk to the last byte. */
export function retainedBytesMax(ownBytes: number, freeBytes: number, minFree: number): number {
  return Math.min(
    diskShareBytes(ownBytes, freeBytes - minFree),
    diskShareBytes(ownBytes, freeBytes),
  );
}

/** With this much above `min_free`, the other consumers have all that their defaults ask for. */
const AMPLE_SPARE_BYTES: number = 2 ** 30;

/** A consumer that may delete nothing stops at its share, so that only its own Records wait. */
export function checkDiskShare(ownBytes: number, spareBytes: number, remedy: string): void {
  if (spareBytes >= AMPLE_SPARE_BYTES || ownBytes <= diskShareBytes(ownBytes, spareBytes)) return;
  throw new Error(
    `the disk is nearly down to min_free, and ${ownBytes} bytes are more than this Destination's ` +
      `share of it: free some space, or ${remedy}`,
  );
}

/** How soon an idle consumer looks at the disk again, which others can fill meanwhile. */
export function diskCheckMs(spareBytes: number): number {
  return spareBytes < AMPLE_SPARE_BYTES ? 1000 : 10_000;
}
