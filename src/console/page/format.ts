/** Numbers and times as the page writes them. One locale, so that columns line up alike for all. */

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium" });
const BYTE_UNITS: readonly string[] = ["B", "KiB", "MiB", "GiB", "TiB"];

/** Stands for a value that is not known. */
export const NONE = "–";

export function count(value: number): string {
  return WHOLE.format(value);
}

export function plural(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function rate(perSecond: number): string {
  return `${perSecond > 0 && perSecond < 9.95 ? perSecond.toFixed(1) : count(perSecond)}/s`;
}

export function fixed(value: number | null | undefined, digits: number): string {
  if (typeof value !== "number") return NONE;
  // A small negative value would be "-0.00".
  return Number(value.toFixed(digits)).toFixed(digits);
}

/** A reading of any size, without the noise in a float's last digits. */
export function reading(value: number, digits = 8): string {
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(digits)));
}

export function bytes(value: number): string {
  const power = Math.min(BYTE_UNITS.length - 1, Math.floor(Math.log2(Math.max(1, value)) / 10));
  return `${(value / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${BYTE_UNITS[power]}`;
}

export function duration(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.floor(seconds / 3600)} h`;
  const days = Math.floor(seconds / 86_400);
  return days < 730 ? `${days} d` : `${Math.floor(days / 365.25)} y`;
}

export function ago(ms: number): string {
  return ms < 2000 ? "now" : `${duration(ms)} ago`;
}

function isDate(ms: number): boolean {
  return !Number.isNaN(new Date(ms).getTime());
}

export function clock(ms: number): string {
  return isDate(ms) ? CLOCK.format(ms) : NONE;
}

export function preciseClock(ms: number): string {
  return isDate(ms)
    ? `${clock(ms)}.${String(new Date(ms).getMilliseconds()).padStart(3, "0")}`
    : NONE;
}

export function day(ms: number): string {
  return isDate(ms) ? DAY.format(ms) : NONE;
}

/** The end's date is left out where it is the start's. */
export function period(fromMs: number, toMs: number): string {
  return `${dateTime(fromMs)} to ${day(fromMs) === day(toMs) ? clock(toMs) : dateTime(toMs)}`;
}

export function dateTime(ms: number): string {
  return isDate(ms) ? `${DAY.format(ms)}, ${clock(ms)}` : NONE;
}

/** `r2` comes before `r10`. */
export const compareText: (a: string, b: string) => number = new Intl.Collator("en", {
  numeric: true,
}).compare;

/** Whether each word of a search is somewhere in the texts, in any letter case. */
export function matches(search: string, ...texts: readonly string[]): boolean {
  const all = texts.join(" ").toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => all.includes(word));
}
