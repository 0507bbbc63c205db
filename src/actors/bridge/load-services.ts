import type { BlackBox } from "../black-box/service.js";
import type { RuleEngine } from "../rules/rule-engine.js";
import type { FilesService } from "../uploads/service.js";
import type { ServiceDeps } from "./service.js";

/** In the order in which they feed each other: an Alert makes a capture, and that a File. */
export interface Services {
  readonly rules?: RuleEngine;
  readonly blackBox?: BlackBox;
  readonly files?: FilesService;
}

/** Loads those that the configuration has. They open nothing before their lifecycle does. */
export async function loadServices(deps: ServiceDeps): Promise<Services> {
  const { ruleEngine, captures, files } = deps.config;
  return {
    ...(ruleEngine && { rules: new (await import("../rules/rule-engine.js")).RuleEngine(deps) }),
    ...(captures && { blackBox: new (await import("../black-box/service.js")).BlackBox(deps) }),
    ...(files && { files: new (await import("../uploads/service.js")).FilesService(deps) }),
  };
}
