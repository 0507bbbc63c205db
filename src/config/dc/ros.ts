/** A params file says nothing of the ROS graph: its nodes take that from the environment. */
import { Placed } from "./placed.js";

export function rosSection(): object {
  // biome-ignore lint/suspicious/noTemplateCurlyInString: it is expanded when the file is loaded
  const domain = new Placed("${ROS_DOMAIN_ID:-0}", ["ROS_DOMAIN_ID"], { hasVariables: true });
  return { domain };
}
