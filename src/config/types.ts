/** The shape of a configuration as a program writes it. It all comes from the zod schemas. */
import type { z } from "zod";
import type { builtInDestinations, builtInSources } from "../plugins/built-in.js";
import type { builtInConditions } from "../plugins/conditions/built-in.js";
import type { builtInMeasurements } from "../plugins/measurements/built-in.js";
import type { builtInRules } from "../plugins/rules/built-in.js";
import type { capturingKeys } from "./captures.js";
import type { deliveryKeys } from "./delivery.js";
import type { filesDestinationKeys } from "./files.js";
import type { groupingKeys } from "./group.js";
import type { samplingKeys } from "./measurement.js";
import type { Plugin } from "./plugins.js";
import type { alertingKeys } from "./rule-engine.js";
import type { captureKeys, configKeys, destinationKeys, groupKeys, sourceKeys } from "./schema.js";

type BuiltIn<Loaders extends Record<string, () => unknown>> = Awaited<
  ReturnType<Loaders[keyof Loaders]>
>;

/** A schema without keys allows none, which must not rule out the shared ones. */
type Beside<Input, Shared> =
  Input extends Record<string, never> ? (unknown extends Shared ? Input : Shared) : Input & Shared;

type Choice<Definition, Shared = unknown> = Definition extends {
  readonly kind: infer Kind;
  readonly config?: infer S;
}
  ? NonNullable<S> extends z.ZodType<unknown, infer Input>
    ? { kind: Kind } & (Record<never, never> extends Input
        ? { config?: Unchanging<Beside<Input, Shared>> }
        : { config: Unchanging<Input & Shared> })
    : never
  : never;

/** A module's kinds are known only once it is loaded. */
type Own<Plugins, Role, Shared = unknown> = Plugins extends string
  ? { kind: string; config?: unknown }
  : Choice<Extract<Plugins, { role: Role }>, Shared>;

type Delivery = z.input<typeof deliveryKeys>;

type Alerting = z.input<typeof alertingKeys>;

type Sampling = z.input<typeof samplingKeys>;

type Entry<Keys extends z.ZodType, Choices> = Unchanging<Omit<z.input<Keys>, "kind" | "config">> &
  Choices;

/** Nothing changes a configuration, so one that is written `as const` fits too. */
type Unchanging<Value> = Value extends (...args: never[]) => unknown
  ? Value
  : Value extends object
    ? { readonly [Key in keyof Value]: Unchanging<Value[Key]> }
    : Value;

/** The YAML's shape. `Plugins` are those of its `plugins` list. */
export type EngineConfig<Plugins extends Plugin | string = never> = Omit<
  Unchanging<z.input<typeof configKeys>>,
  | "plugins"
  | "sources"
  | "measurements"
  | "conditions"
  | "groups"
  | "captures"
  | "rules"
  | "destinations"
> & {
  plugins?: readonly Plugins[];
  sources?: readonly Entry<
    typeof sourceKeys,
    Choice<BuiltIn<typeof builtInSources>> | NoInfer<Own<Plugins, "source">>
  >[];
  measurements?: readonly Entry<
    typeof sourceKeys,
    | Choice<BuiltIn<typeof builtInMeasurements>, Sampling>
    | NoInfer<Own<Plugins, "measurement", Sampling>>
  >[];
  conditions?: readonly Entry<
    typeof sourceKeys,
    Choice<BuiltIn<typeof builtInConditions>> | NoInfer<Own<Plugins, "condition">>
  >[];
  groups?: readonly Entry<
    typeof groupKeys,
    { kind?: "group"; config: Unchanging<z.input<typeof groupingKeys>> }
  >[];
  rules?: readonly Entry<
    typeof sourceKeys,
    Choice<BuiltIn<typeof builtInRules>, Alerting> | NoInfer<Own<Plugins, "rule", Alerting>>
  >[];
  captures?: readonly Entry<
    typeof captureKeys,
    { kind?: "mcap"; config: Unchanging<z.input<typeof capturingKeys>> }
  >[];
  destinations?: readonly Entry<
    typeof destinationKeys,
    | (Choice<BuiltIn<typeof builtInDestinations>, Delivery> & { receives?: "records" })
    | { kind: "s3"; receives: "files"; config: Unchanging<z.input<typeof filesDestinationKeys>> }
    | NoInfer<Own<Plugins, "destination", Delivery> & { receives?: "records" }>
  >[];
};
