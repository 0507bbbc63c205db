import type { RuleDefinition } from "../rule.js";

export const builtInRules = {} satisfies Record<string, () => Promise<RuleDefinition>>;
