import { isMapping } from "../../config/mapping.js";

/** No pipeline has any of these at its top. */
const FLEET_ONLY_KEYS = ["robots", "drive_rate_hz", "detector"];

export function isFleetFile(value: unknown): value is Record<string, unknown> {
  return isMapping(value) && FLEET_ONLY_KEYS.some((key) => Object.hasOwn(value, key));
}
