/** How rmw_zenoh writes ROS names in Zenoh keys. */
import { ddsTypeName, nameFault, rosTypeName, type TypedName } from "../names.js";

export function dataKey(domain: number, { name, type, typeHash }: TypedName): string {
  return `${domain}${name}/${ddsTypeName(type)}/${typeHash}`;
}

export function parseDataKey(key: string): TypedName | undefined {
  const [, ...chunks] = key.split("/");
  const [ddsName = "", typeHash = ""] = chunks.splice(-2);
  const type = rosTypeName(ddsName);
  const name = `/${chunks.join("/")}`;
  return type === undefined || nameFault(name) ? undefined : { name, type, typeHash };
}

/**
 * The key expression of a topic with any type, and without its sub-topics. For a glob, the
 * expression can match more than the glob does.
 */
export function topicKeyExpr(domain: number, pattern: string): string {
  const chunks = pattern.split("/").slice(1);
  const deep = chunks.findIndex((chunk) => chunk.includes("**"));
  const shallow = (deep < 0 ? chunks : chunks.slice(0, deep)).map((chunk) =>
    chunk === "*" ? chunk : chunk.replaceAll("*", () => "$*"),
  );
  // Zenoh accepts `**` only after every `*` that is next to it.
  return [domain, ...shallow, "*", "*", ...(deep < 0 ? [] : ["**"])].join("/");
}

/** Follows the data key in the key of a latched publisher's cache, and of that cache's token. */
export const CACHE_CHUNKS = "@adv/pub";
