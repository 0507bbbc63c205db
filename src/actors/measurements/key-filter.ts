type Step = "*" | RegExp;

function stepOf(token: string): Step {
  if (token === "*") return token;
  if (token === "?") return /./su;
  const literal = (character: string): string => `\\u{${character.codePointAt(0)?.toString(16)}}`;
  if (Array.from(token).length === 1) return new RegExp(literal(token), "u");
  const [, negation, listed = ""] = /^\[(!?)(.+)\]$/s.exec(token) ?? [];
  const ranges = Array.from(listed.matchAll(/(.)(?:-(.))?/gsu), ([, from = "", to = from]) =>
    from <= to ? `${literal(from)}-${literal(to)}` : "",
  );
  return new RegExp(`[${negation ? "^" : ""}${ranges.join("")}]`, "u");
}

/** Goes back only to the last `*`, so no pattern costs more than its length times the key's. */
function matches(steps: readonly Step[], key: readonly string[]): boolean {
  let [step, at, starStep, starAt] = [0, 0, -1, 0];
  while (at < key.length) {
    const current = steps[step];
    if (current === "*") [starStep, starAt] = [step++, at];
    else if (current?.test(key[at] as string)) [step, at] = [step + 1, at + 1];
    else if (starStep < 0) return false;
    else [step, at] = [starStep + 1, ++starAt];
  }
  return steps.slice(step).every((rest) => rest === "*");
}

/** A pattern is a prefix of the key or, if it has any of `*?[`, a shell glob for all of it. */
export function keyFilter(patterns: readonly string[]): (key: string) => boolean {
  const tests = patterns.map((pattern): ((key: string) => boolean) => {
    if (!/[*?[]/.test(pattern)) return (key) => key.startsWith(pattern);
    const steps = (pattern.match(/\[!?.[^\]]*\]|./gsu) ?? []).map(stepOf);
    return (key) => matches(steps, Array.from(key));
  });
  return (key) => tests.some((test) => test(key));
}
