/** Counts by name. The names are users' text, so read them with `countOf`. */
export type Tally = Readonly<Record<string, number>>;

export function countOf(tally: Tally, name: string): number {
  return Object.hasOwn(tally, name) ? (tally[name] ?? 0) : 0;
}

export function totalOf(tally: Tally): number {
  return Object.values(tally).reduce((total, count) => total + count, 0);
}

/** `tally + factor × change`, without the names that come to zero. */
export function plus(tally: Tally, change: Tally, factor = 1): Tally {
  if (!Object.values(change).some(Boolean)) return tally;
  const sum = new Map(Object.entries(tally));
  for (const [name, count] of Object.entries(change)) {
    sum.set(name, (sum.get(name) ?? 0) + factor * count);
  }
  return Object.fromEntries([...sum].filter(([, count]) => count !== 0));
}

export function tallyOf(names: Iterable<string>): Tally {
  const counts = new Map<string, number>();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  return Object.fromEntries(counts);
}
