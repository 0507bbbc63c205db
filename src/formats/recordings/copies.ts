/** Tells when one file is a copy of another, or of its start. */
import { crc32 } from "node:zlib";
import { fingerprintOf, type InputFile } from "./input-file.js";
import { closeRecording, type Recording } from "./recording.js";

const PROBE_BYTES = 4096;

/** Checksums of a file's first and last bytes, which rule out most files without hashing them. */
export type Outline = { readonly size: number; readonly head: number; readonly tail: number };

async function probe(file: InputFile, end: number): Promise<number> {
  return crc32(await file.read(Math.max(0, end - PROBE_BYTES), Math.min(end, PROBE_BYTES)));
}

export async function outlineOf(file: InputFile): Promise<Outline> {
  const { size } = file;
  return {
    size,
    head: await probe(file, Math.min(size, PROBE_BYTES)),
    tail: await probe(file, size),
  };
}

/** Whether the file starts with all of a shorter one. */
export async function startsWith(
  file: InputFile,
  { size, head, tail }: Outline,
  fingerprint: () => Promise<string> | string,
): Promise<boolean> {
  return (
    size < file.size &&
    head === (await probe(file, Math.min(size, PROBE_BYTES))) &&
    tail === (await probe(file, size)) &&
    (await fingerprintOf(file, size)) === (await fingerprint())
  );
}

async function findAmong(
  candidates: readonly Recording[] | undefined,
  test: (candidate: Recording) => Promise<boolean>,
): Promise<Recording | undefined> {
  for (const candidate of candidates ?? []) {
    if (await test(candidate).finally(() => closeRecording(candidate))) return candidate;
  }
  return undefined;
}

/** Leaves out, with a warning, each file whose every message is in another. */
export async function withoutCopies(
  all: readonly Recording[],
  warnings: string[],
): Promise<Recording[]> {
  const kept = new Set<Recording>();
  const alike = new Map<string, Recording[]>();
  for (const recording of all.toSorted((left, right) => right.file.size - left.file.size)) {
    const { file, fingerprint, cutSerial } = recording;
    try {
      const outline = await outlineOf(file);
      const [byOutline, byHead] = [JSON.stringify(outline), String(outline.head)];
      const longer = outline.size < PROBE_BYTES ? [...kept] : alike.get(byHead);
      const whole =
        (await findAmong(
          alike.get(byOutline),
          async (other) => (await other.fingerprint()) === (await fingerprint()),
        )) ??
        (await findAmong(cutSerial ? longer : [], (other) =>
          startsWith(other.file, outline, fingerprint),
        ));
      if (whole && whole.file.path !== file.path) {
        warnings.push(`${file.path} is left out: all of it is in ${whole.file.path}`);
      }
      if (whole) continue;
      kept.add(recording);
      for (const key of [byOutline, byHead]) {
        const group = alike.get(key) ?? [];
        group.push(recording);
        alike.set(key, group);
      }
    } finally {
      await closeRecording(recording);
    }
  }
  return all.filter((recording) => kept.has(recording));
}
