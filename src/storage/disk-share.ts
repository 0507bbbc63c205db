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
