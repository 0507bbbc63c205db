import type { ConditionDefinition } from "../api/condition.js";

type OlderKinds = typeof import("./older-kinds.js");

function older<Name extends keyof OlderKinds>(name: Name): () => Promise<OlderKinds[Name]> {
  return async () => (await import("./older-kinds.js"))[name];
}

/** Each module is loaded only when a configuration names its kind. */
export const builtInConditions = {
  compare: async () => (await import("./compare.js")).compare,
  latest: async () => (await import("./latest.js")).latest,
  moving: async () => (await import("./moving.js")).moving,
  same_as_previous: async () => (await import("./same-as-previous.js")).sameAsPrevious,
  bool_equal: older("boolEqual"),
  double_equal: older("doubleEqual"),
  integer_equal: older("integerEqual"),
  list_bool_equal: older("listBoolEqual"),
  list_double_equal: older("listDoubleEqual"),
  list_integer_equal: older("listIntegerEqual"),
  list_string_equal: older("listStringEqual"),
  double_inferior: older("doubleInferior"),
  double_superior: older("doubleSuperior"),
  integer_inferior: older("integerInferior"),
  integer_superior: older("integerSuperior"),
  string_match: older("stringMatch"),
  exist: older("exist"),
} satisfies Record<string, () => Promise<ConditionDefinition>>;
