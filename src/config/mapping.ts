/** Keys and values, as YAML, TOML and JSON have them. */
export function isMapping(value: unknown): value is Record<string, unknown> {
  const isObject = typeof value === "object" && value !== null;
  return isObject && !Array.isArray(value) && !(value instanceof Date);
}
