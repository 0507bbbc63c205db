/** How rmw_zenoh writes ROS names in Zenoh keys. */

/** A topic or a service, with the type that one endpoint gives it. */
export interface TypedName {
  /** With a leading slash. */
  readonly name: string;
  /** Such as `sensor_msgs/msg/Imu`. */
  readonly type: string;
  readonly typeHash: string;
}

const NAME_LENGTH_MAX = 1024;

/** Why the name cannot be part of a key, or undefined when it can. */
export function nameFault(name: string, allowsGlob: boolean = false): string | undefined {
  const quoted = JSON.stringify(name);
  if (name.length > NAME_LENGTH_MAX) return `a name has at most ${NAME_LENGTH_MAX} characters`;
  if (!name.startsWith("/")) return `${quoted} must start with "/"`;
  if (name.endsWith("/") || name.includes("//")) return `${quoted} has an empty part`;
  const [reserved] = (allowsGlob ? /[\s$#?%@]/ : /[\s*$#?%@]/).exec(name) ?? [];
  return reserved && `${quoted} holds ${JSON.stringify(reserved)}, which no ROS name can`;
}

/** ROS tools list a hidden topic only when asked. Those under an action's `_action` are hidden. */
export function isHidden(name: string): boolean {
  return name.includes("/_");
}

/** `pkg/msg/Type` as `pkg::msg::dds_::Type_`. */
export function ddsTypeName(type: string): string {
  const parts = type.split("/");
  return [...parts.slice(0, -1), "dds_", `${parts.at(-1)}_`].join("::");
}

export function rosTypeName(ddsName: string): string | undefined {
  const [, scope, name] = /^(\w+::\w+)::dds_::(\w+)_$/.exec(ddsName) ?? [];
  return scope && `${scope.replace("::", "/")}/${name}`;
}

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
