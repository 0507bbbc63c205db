/** Longer words are cut for the comparison, which is quadratic. */
const COMPARED_LENGTH_MAX = 128;

function editDistance(left: string, right: string): number {
  let previous: number[] = Array.from({ length: right.length + 1 }, (_, index) => index);
  for (let row = 1; row <= left.length; row++) {
    const current: number[] = [row];
    for (let column = 1; column <= right.length; column++) {
      const swap = (previous[column - 1] ?? 0) + (left[row - 1] === right[column - 1] ? 0 : 1);
      current[column] = Math.min(swap, (previous[column] ?? 0) + 1, (current[column - 1] ?? 0) + 1);
    }
    previous = current;
  }
  return previous[right.length] ?? 0;
}

function plain(text: string): string {
  return text.slice(0, COMPARED_LENGTH_MAX).toLowerCase();
}

/** The candidate that is fewest edits from the word, whatever the letter case. */
function nearest(word: string, candidates: Iterable<string>): string | undefined {
  let best: string | undefined;
  let bestDistance = Number.POSITIVE_INFINITY;
  for (const candidate of candidates) {
    const distance = editDistance(plain(word), plain(candidate));
    if (distance < bestDistance) [best, bestDistance] = [candidate, distance];
  }
  return best;
}

/** The end of a message about an unknown name: empty when there is nothing to suggest. */
export function didYouMean(word: string, candidates: Iterable<string>): string {
  const all = [...candidates];
  // A topic without its namespace is many edits from the one that is meant.
  const whole = word.startsWith("/") && all.find((candidate) => candidate.endsWith(word));
  if (whole) return `; did you mean ${JSON.stringify(whole)}?`;
  const best = nearest(word, all);
  if (best === undefined) return "";
  const [typed, known] = [plain(word), plain(best)];
  const isClose =
    editDistance(typed, known) <= Math.max(2, 0.6 * Math.max(typed.length, known.length));
  return isClose
    ? `; did you mean ${JSON.stringify(best)}?`
    : `; the nearest is ${JSON.stringify(best)}`;
}
