import { once } from "node:events";

/** Writes to standard output, and waits while its reader is behind. */
export async function print(text: string | Uint8Array): Promise<void> {
  if (!process.stdout.write(text)) await once(process.stdout, "drain");
}

export type Cell = string | number | bigint;

/** Control characters in a user's text would move the cursor or recolour the terminal. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (character) => {
    const escaped = JSON.stringify(character).slice(1, -1);
    return escaped === character ? "\uFFFD" : escaped;
  });
}

/** Aligned columns, with those that hold numbers to the right. */
export function tableLines(header: readonly string[], rows: readonly Cell[][]): string[] {
  const lines = [header, ...rows].map((row) => row.map((cell) => printable(String(cell))));
  const columns = header.map((_, column) => ({
    width: lines.reduce((width, line) => Math.max(width, line[column]?.length ?? 0), 0),
    numeric: rows.some((row) => typeof row[column] !== "string"),
  }));
  const format = (line: readonly string[]): string =>
    columns
      .map(({ width, numeric }, column) => {
        const text = line[column] ?? "";
        return numeric ? text.padStart(width) : text.padEnd(width);
      })
      .join("  ")
      .trimEnd();
  return lines.map(format);
}

export function printTable(header: readonly string[], rows: readonly Cell[][]): Promise<void> {
  return print(`${tableLines(header, rows).join("\n")}\n`);
}

export function printJson(value: unknown): Promise<void> {
  return print(`${JSON.stringify(value)}\n`);
}

export function warn(message: string): void {
  process.stderr.write(`dc-engine: ${printable(message)}\n`);
}

/** Says which input could not be read, and makes the exit status 3. */
export function reportUnreadable(message: string): void {
  warn(message);
  process.exitCode = 3;
}

/** Such as "1 Record" or "2 Records". */
export function countText(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** Such as "512 B" or "1.5 GiB". */
export function sizeText(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${(bytes / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${unit}`;
}

/** Nanoseconds since 1970, to the millisecond. */
export function timeText(time: bigint): string {
  return new Date(Number(time / 1_000_000n)).toISOString();
}
