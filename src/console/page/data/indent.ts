const TOKEN = /"(?:[^"\\]|\\.)*"|\{\}|\[\]|[{}[\],:]/g;

/** Indents compact JSON without parsing it, which would round its long integers. */
export function indent(json: string): string {
  let depth = 0;
  const line = (): string => `\n${"  ".repeat(Math.max(0, depth))}`;
  return json.replace(TOKEN, (token) => {
    if (token === ":") return ": ";
    if (token === ",") return `,${line()}`;
    if (token.length > 1) return token;
    const opens = token === "{" || token === "[";
    depth += opens ? 1 : -1;
    return opens ? `${token}${line()}` : `${line()}${token}`;
  });
}
