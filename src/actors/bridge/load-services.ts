import type { BlackBox } from "../black-box/service.js";
import type { Watch } from "../rules/rule-engine.js";
import type { FilesService } from "../uploads/service.js";
import type { ServiceParts } from "./service.js";

/** In the order in which they feed each other: an Alert makes a capture, and that a File. */
export interface Services {
  readonly watch?: Watch;
  readonly blackBox?: BlackBox;
  readonly files?: FilesService;
}

/** Loads those that the configuration has. They open nothing before their lifecycle does. */
export async function loadServices(parts: ServiceParts): Promise<Services> {
  const { watch, captures, files } = parts.config;
  return {
    ...(watch && { watch: new (await import("../rules/rule-engine.js")).Watch(parts) }),
    ...(captures && { blackBox: new (await import("../black-box/service.js")).BlackBox(parts) }),
    ...(files && { files: new (await import("../uploads/service.js")).FilesService(parts) }),
  };
}
