/** Counts by name. The names are users' text, so read them with `countOf`. */
export type Counts = Readonly<Record<string, number>>;

export function countOf(tally: Counts, name: string): number {
  return Object.hasOwn(tally, name) ? (tally[name] ?? 0) : 0;
}

export function totalOf(tally: Counts): number {
  return Object.values(tally).reduce((total, count) => total + count, 0);
}

/** `tally + factor × change`, without the names that come to zero. */
export function plus(tally: Counts, change: Counts, factor = 1): Counts {
  if (!Object.values(change).some(Boolean)) return tally;
  const sum = new Map(Object.entries(tally));
  for (const [name, count] of Object.entries(change)) {
    sum.set(name, (sum.get(name) ?? 0) + factor * count);
  }
  return Object.fromEntries([...sum].filter(([, count]) => count !== 0));
}

export function countsOf(names: Iterable<string>): Counts {
  const counts = new Map<string, number>();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  return Object.fromEntries(counts);
}
