/** Payloads come as compact JSON text, which may be cut short. */

const TOKEN = /"(?:[^"\\]|\\.)*(?:"|\\?$)|\{\}|\[\]|[{}[\],:]/g;

/** Indents compact JSON without parsing it, which would round its long integers. */
export function indent(json: string): string {
  // In place of a payload that is too large there is a sentence.
  if (!/^[[{]/.test(json)) return json;
  let depth = 0;
  const line = (): string => `\n${"  ".repeat(Math.max(0, depth))}`;
  return json.replace(TOKEN, (token) => {
    if (token === ":") return ": ";
    if (token === ",") return `,${line()}`;
    if (token.length > 1 || token === '"') return token;
    const opens = token === "{" || token === "[";
    depth += opens ? 1 : -1;
    return opens ? `${token}${line()}` : `${line()}${token}`;
  });
}

const ROS_HEADER =
  /^\{"header":\{(?:"seq":\d+,)?"stamp":\{[^{}]*\},"frame_id":"[^"]*"\},(?:"child_frame_id":"[^"]*",)?/;
const CUT_KEY = /,"\w*"?$/;
const KEY_OR_VALUE = /"((?:[^"\\]|\\.)*)"(:?)|(\.\d{4})\d+|,/g;

/** For a line with little room: no ROS header, no quotes on keys, and four decimals. */
export function gist(json: string): string {
  return json
    .replace(CUT_KEY, "")
    .replace(ROS_HEADER, "{")
    .replace(/^\{(.+?)\}?$/s, "$1")
    .replace(KEY_OR_VALUE, (token, key?: string, colon?: string, decimals?: string) => {
      if (colon) return `${key}: `;
      return decimals ?? (token === "," ? ", " : token);
    });
}
