function chunkMatches(pattern: string, chunk: string): boolean {
  if (pattern === chunk) return true;
  if (chunk.startsWith("@")) return false;
  if (pattern === "*") return true;
  const [head = "", ...rest] = pattern.split("$*");
  const tail = rest.pop();
  if (tail === undefined || !chunk.startsWith(head)) return false;
  let at = head.length;
  for (const part of rest) {
    const found = chunk.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return chunk.length - tail.length >= at && chunk.endsWith(tail);
}

/**
 * Whether some key matches both. `*` is one chunk, `**` any number, and `$*` any text within one;
 * none of them matches a chunk that starts with `@`. Two chunks that both hold `$*` count as
 * different unless one covers the other's text.
 */
export function intersects(left: string, right: string): boolean {
  const rights = right.split("/");
  const spans = (wide: string | undefined, other: string | undefined): boolean =>
    wide === "**" && !other?.startsWith("@");
  // `reached[j]`: the chunks of `left` so far can end where the first j chunks of `right` do.
  let reached: boolean[] = [true];
  for (const mine of [...left.split("/"), undefined]) {
    const next: boolean[] = [];
    for (let j = 0; j <= rights.length; j++) {
      if (!reached[j]) continue;
      const theirs = rights[j];
      if (mine === undefined && theirs === undefined) return true;
      if (theirs === "**" || spans(mine, theirs)) reached[j + 1] = true;
      if (mine === "**" || spans(theirs, mine)) next[j] = true;
      if (mine === undefined || theirs === undefined) continue;
      if (chunkMatches(mine, theirs) || chunkMatches(theirs, mine)) next[j + 1] = true;
    }
    reached = next;
  }
  return false;
}
