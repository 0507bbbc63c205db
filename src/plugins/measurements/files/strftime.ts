/** C's `strftime`, in local time and in English. */

const DAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
const MONTHS =
  "January February March April May June July August September October November December".split(
    " ",
  );

const MS_PER_DAY = 86_400_000;

const SHORTHANDS: Readonly<Record<string, string>> = {
  D: "%m/%d/%y",
  x: "%m/%d/%y",
  F: "%Y-%m-%d",
  T: "%H:%M:%S",
  X: "%H:%M:%S",
  R: "%H:%M",
  r: "%I:%M:%S %p",
  c: "%a %b %e %T %Y",
  h: "%b",
};

function padded(value: number, digits = 2): string {
  return String(Math.floor(value)).padStart(digits, "0");
}

/** From 0. */
function dayOfYear(date: Date): number {
  const year = date.getFullYear();
  return (Date.UTC(year, date.getMonth(), date.getDate()) - Date.UTC(year, 0, 1)) / MS_PER_DAY;
}

function daysSinceMonday(date: Date): number {
  return (date.getDay() + 6) % 7;
}

/** An ISO week belongs to the year of its Thursday. */
function thursdayOf(date: Date): Date {
  const day = date.getDate() - daysSinceMonday(date) + 3;
  return new Date(date.getFullYear(), date.getMonth(), day, 12);
}

function offsetOf(date: Date): string {
  const minutes = Math.abs(date.getTimezoneOffset());
  return `${date.getTimezoneOffset() > 0 ? "-" : "+"}${padded(minutes / 60)}${padded(minutes % 60)}`;
}

const FIELDS: Readonly<Record<string, (date: Date) => string | number | undefined>> = {
  Y: (date) => date.getFullYear(),
  C: (date) => padded(date.getFullYear() / 100),
  y: (date) => padded(date.getFullYear() % 100),
  m: (date) => padded(date.getMonth() + 1),
  B: (date) => MONTHS[date.getMonth()],
  b: (date) => MONTHS[date.getMonth()]?.slice(0, 3),
  d: (date) => padded(date.getDate()),
  e: (date) => String(date.getDate()).padStart(2),
  j: (date) => padded(dayOfYear(date) + 1, 3),
  A: (date) => DAYS[date.getDay()],
  a: (date) => DAYS[date.getDay()]?.slice(0, 3),
  w: (date) => date.getDay(),
  u: (date) => daysSinceMonday(date) + 1,
  U: (date) => padded((dayOfYear(date) + 7 - date.getDay()) / 7),
  W: (date) => padded((dayOfYear(date) + 7 - daysSinceMonday(date)) / 7),
  V: (date) => padded(dayOfYear(thursdayOf(date)) / 7 + 1),
  G: (date) => thursdayOf(date).getFullYear(),
  H: (date) => padded(date.getHours()),
  I: (date) => padded(date.getHours() % 12 || 12),
  p: (date) => (date.getHours() < 12 ? "AM" : "PM"),
  M: (date) => padded(date.getMinutes()),
  S: (date) => padded(date.getSeconds()),
  s: (date) => Math.floor(date.getTime() / 1000),
  z: offsetOf,
  "%": () => "%",
};

/** As in C, a code that is not known stays as it is. */
export function strftime(template: string, date: Date): string {
  return template.replace(/%([A-Za-z%])/g, (code, letter: string) => {
    const shorthand = SHORTHANDS[letter];
    return shorthand ? strftime(shorthand, date) : String(FIELDS[letter]?.(date) ?? code);
  });
}

/** The folders of a path up to the first with a `strftime` code in it. */
export function fixedPartOf(path: string): string {
  const [fixed = ""] = /^(?:[^%]|%%)*/.exec(path) ?? [];
  const folder = fixed === path ? path : fixed.slice(0, fixed.lastIndexOf("/") + 1);
  return folder.replaceAll("%%", "%") || ".";
}
