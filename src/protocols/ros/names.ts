/** The names of ROS topics, services and types. */

/** A topic or a service, with the type that one endpoint gives it. */
export interface TypedName {
  /** With a leading slash. */
  readonly name: string;
  /** Such as `sensor_msgs/msg/Imu`. */
  readonly type: string;
  readonly typeHash: string;
}

export type TypeId = Omit<TypedName, "name">;

/** Humble has no type hashes. Its rmw_zenoh writes this in their place, and so do we on DDS. */
export const NO_TYPE_HASH = "TypeHashNotSupported";

const NAME_LENGTH_MAX = 1024;

/** Why a transport cannot carry the name, or undefined when it can. */
export function nameFault(name: string, allowsGlob: boolean = false): string | undefined {
  const quoted = JSON.stringify(name);
  if (name.length > NAME_LENGTH_MAX) return `a name has at most ${NAME_LENGTH_MAX} characters`;
  if (!name.startsWith("/")) return `${quoted} must start with "/"`;
  if (name.endsWith("/") || name.includes("//")) return `${quoted} has an empty part`;
  const [reserved] = (allowsGlob ? /[\s$#?%@]/ : /[\s*$#?%@]/).exec(name) ?? [];
  return reserved && `${quoted} holds ${JSON.stringify(reserved)}, which no ROS name can`;
}

/** A Zenoh router ends the session of a client that sends a faulty key. */
export function checkName(name: string): void {
  const fault = nameFault(name);
  if (fault) throw new Error(fault);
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
