import type { z } from "zod";

export interface RuleDefinition<Kind extends string = string, Config = unknown, Input = unknown> {
  readonly role: "rule";
  readonly kind: Kind;
  readonly description?: string;
  readonly config?: z.ZodType<Config, Input>;
  create(config: Config): unknown;
}
