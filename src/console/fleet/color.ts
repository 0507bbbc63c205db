import { crc32 } from "node:zlib";

function hexOf(parts: readonly number[]): string {
  const bytes = parts.map((part) => Math.round(Math.min(1, Math.max(0, part)) * 255));
  return `#${Buffer.from(bytes).toString("hex")}`;
}

/** `given` is a fleet file's "r g b a". Without one, the id picks a hue that suits both themes. */
export function colorOf(id: string, given?: string): string {
  if (given !== undefined && /^#[\da-f]{6}$/i.test(given)) return given.toLowerCase();
  const parts =
    given
      ?.trim()
      .split(/[\s,]+/)
      .slice(0, 3)
      .map(Number) ?? [];
  if (parts.length === 3 && parts.every(Number.isFinite)) return hexOf(parts);
  const hue = (crc32(id) / 2 ** 32) * 2 * Math.PI;
  return hexOf([0, 1, 2].map((third) => 0.52 + 0.32 * Math.cos(hue - (third * 2 * Math.PI) / 3)));
}
