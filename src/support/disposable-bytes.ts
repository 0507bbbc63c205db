/**
 * V8 frees a buffer that has outlived two small collections only in a full one. At 30 MB/s of images
 * those take a tenth of a core. So a large buffer is given up as soon as its last reader is done.
 */
const LARGE_BYTES: number = 64 * 1024;

const disposable = new WeakSet<ArrayBufferLike>();

/** Says that the caller keeps no reference to the bytes. Small and shared ones are left to the collector. */
export function markDisposable(bytes: Uint8Array): void {
  if (bytes.length >= LARGE_BYTES && bytes.length === bytes.buffer.byteLength) {
    disposable.add(bytes.buffer);
  }
}

/** Empties bytes that are marked, and every view of them. */
export function dispose(bytes: Uint8Array): void {
  if (bytes.length < LARGE_BYTES || !disposable.delete(bytes.buffer)) return;
  // The memory moves to a new object, which the next small collection frees.
  structuredClone(bytes.buffer, { transfer: [bytes.buffer as ArrayBuffer] });
}
