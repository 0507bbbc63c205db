import { createReadStream } from "node:fs";
import { readdir, rename, unlink } from "node:fs/promises";
import { join, parse } from "node:path";
import { NEWLINE, statIfAny } from "./live-file.js";

/** `out.jsonl` becomes `out.part-000001.jsonl`, a name that logrotate and people do not use. */
function partPath(path: string, number: number): string {
  const { dir, name, ext } = parse(path);
  return join(dir, `${name}.part-${String(number).padStart(6, "0")}${ext}`);
}

/** Oldest first. */
async function partNumbers(path: string): Promise<number[]> {
  const { dir, name } = parse(path);
  return (await readdir(dir))
    .flatMap((entry) => {
      const number = Number.parseInt(entry.slice(`${name}.part-`.length), 10);
      return number > 0 && partPath(path, number) === join(dir, entry) ? [number] : [];
    })
    .sort((left, right) => left - right);
}

async function countLines(path: string): Promise<number> {
  let count = 0;
  for await (const chunk of createReadStream(path) as AsyncIterable<Buffer>) {
    for (let at = chunk.indexOf(NEWLINE); at >= 0; at = chunk.indexOf(NEWLINE, at + 1)) count++;
  }
  return count;
}

/** One rename, so a crash finds the lines under one name or the other. */
export async function rotate(path: string): Promise<void> {
  await rename(path, partPath(path, ((await partNumbers(path)).at(-1) ?? 0) + 1));
}

/** The bytes of each rotated file by its path, oldest first. */
export async function partSizes(path: string): Promise<Map<string, number>> {
  const sizes = new Map<string, number>();
  for (const number of await partNumbers(path)) {
    const part = partPath(path, number);
    sizes.set(part, Number((await statIfAny(part))?.size ?? 0));
  }
  return sizes;
}

/** Gives how many lines it had. */
export async function removePart(part: string): Promise<number> {
  const count = await countLines(part);
  await unlink(part);
  return count;
}
