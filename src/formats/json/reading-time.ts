import { BadRecordError } from "../../support/errors.js";
import { quoted } from "../payload-value.js";
import { parseTime } from "../recordings/selection.js";

/** The end of the year 2261, where the stores end. */
const SECOND_MS_MAX = 9_214_646_399_000;

/** The length of `2024-05-17T09:30:00`. */
const SECOND_LENGTH = 19;

/** A round of a backlog spans some seconds, and each partition goes through them again. */
const SECONDS_KEPT_MAX = 4096;

/** ISO 8601 also allows a comma, more digits, and a zone without a colon or minutes. */
const ISO_8601 = /^(.{19})(?:[.,](\d+))?(([Zz])|([+-]\d\d):?(\d\d)?)$/;

export function hasAt(bytes: Uint8Array, start: number, text: string): boolean {
  for (let at = 0; at < text.length; at++)
    if (bytes[start + at] !== text.charCodeAt(at)) return false;
  return true;
}

/** The `timestamp` of one reading after another. Most share their second with the one before. */
export class ReadingTime {
  readonly #seconds = new Map<string, bigint>();
  #second = "";
  #zone = "";
  #secondMs = 0;
  #secondNs = 0n;
  #nanos = 0;

  get ms(): number {
    return this.#secondMs + this.#nanos / 1e6;
  }

  get ns(): bigint {
    return this.#secondNs + BigInt(this.#nanos);
  }

  /** Throws `BadRecordError`. */
  readText(text: string): void {
    const [, second = "", fraction = "", zone = "", utc, hours, minutes = "00"] =
      ISO_8601.exec(text) ?? [];
    const whole = second + (utc ?? `${hours}:${minutes}`);
    const ns = this.#seconds.get(whole) ?? parseTime(whole);
    if (typeof ns !== "bigint") {
      const example = "2024-05-17T09:30:00.250000+00:00";
      throw new BadRecordError(`"timestamp" is ${quoted(text)}, not a time like ${example}`);
    }
    const ms = Number(ns / 1_000_000n);
    if (ms < 0 || ms > SECOND_MS_MAX)
      throw new BadRecordError('"timestamp" is not in 1970 to 2261');
    if (this.#seconds.size >= SECONDS_KEPT_MAX) this.#seconds.clear();
    this.#seconds.set(whole, ns);
    [this.#second, this.#zone, this.#secondMs, this.#secondNs] = [second, zone, ms, ns];
    this.#nanos = Number(fraction.slice(0, 9).padEnd(9, "0"));
  }

  /** False unless the bytes are the last text's second and zone, with a plain fraction. */
  readBytes(bytes: Uint8Array, start: number, end: number): boolean {
    const first = start + SECOND_LENGTH + 1;
    const zoneAt = end - this.#zone.length;
    if (this.#zone === "" || zoneAt <= first || zoneAt > first + 9 || bytes[first - 1] !== 0x2e)
      return false;
    if (!hasAt(bytes, start, this.#second) || !hasAt(bytes, zoneAt, this.#zone)) return false;
    let nanos = 0;
    for (let at = first; at < first + 9; at++) {
      const digit = at < zoneAt ? (bytes[at] as number) - 0x30 : 0;
      if (digit < 0 || digit > 9) return false;
      nanos = nanos * 10 + digit;
    }
    this.#nanos = nanos;
    return true;
  }
}

/** With microseconds, as Python writes it. */
export function timestampText(timeNs: bigint): string {
  const second = new Date(Number(timeNs / 1_000_000n)).toISOString().slice(0, SECOND_LENGTH);
  return `${second}.${String((timeNs / 1000n) % 1_000_000n).padStart(6, "0")}+00:00`;
}
