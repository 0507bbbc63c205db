import type { Fault } from "../../config/faults.js";
import type { Config, KeyPath } from "../../config/model.js";
import { enabledRules } from "../../config/rule-engine.js";
import { installedMsgDirs, openDefinitions } from "../../formats/msg/definitions.js";
import { codecFor } from "../../formats/payload.js";
import type { TopicInput } from "../../plugins/api/measurement.js";
import { ODOMETRY_TYPES } from "../../record/reading.js";
import { type Channel, matchesTopic } from "../../record/record.js";
import { didYouMean } from "../../support/did-you-mean.js";
import { BadRecordError } from "../../support/errors.js";

interface NeededField {
  readonly rule: string;
  readonly field: NonNullable<TopicInput["field"]>;
  readonly keysPath: KeyPath;
  /** Undefined for the robot's odometry. */
  readonly input?: TopicInput;
  fault?: string;
  fitsSome?: boolean;
}

/** Undefined where the type has the field. Throws `BadRecordError` where the type is not known. */
function faultOf(
  { field }: NeededField,
  channel: Pick<Channel, "encoding" | "schema">,
): string | undefined {
  const codec = codecFor(channel);
  const [found, dotted] = [codec.typeAt?.(field.path), field.path.join(".")];
  const type = channel.schema?.name;
  if (!codec.typeAt) return undefined;
  if (!found)
    return `${type} has no field "${dotted}"${didYouMean(dotted, codec.fieldPaths?.() ?? [])}`;
  const isNumber = found.arrayDepth === 0 && !/string|struct|time/.test(found.type);
  return field.isNumber && !isNumber
    ? `the field "${dotted}" of ${type} is not a number`
    : undefined;
}

/** Finds the Rules that read a field which their topic's type lacks, where that type is known at the start. */
export class RuleFieldCheck {
  readonly #config: Config;
  readonly #needed: readonly NeededField[];

  constructor(config: Config) {
    this.#config = config;
    const rules = config.ruleEngine ? enabledRules(config.ruleEngine) : [];
    this.#needed = rules.flatMap(
      ({ id: rule, keysPath, inputs, conditions, definition, config }) => {
        const fieldsOf = (all: readonly TopicInput[], keysPath: KeyPath): NeededField[] =>
          all.flatMap((input) =>
            input.field ? { rule, field: input.field, keysPath, input } : [],
          );
        const field = definition.odometryField?.(config);
        return [
          ...(field ? [{ rule, field, keysPath }] : []),
          ...fieldsOf(inputs, keysPath),
          ...conditions.flatMap(({ inputs, path }) => fieldsOf(inputs, [...path, "config"])),
        ];
      },
    );
  }

  check(channel: Channel): void {
    const { topic, schema } = channel;
    for (const needed of this.#needed) {
      const pattern = needed.input?.topic;
      const isRead = pattern
        ? matchesTopic(pattern, topic) || matchesTopic(`/*${pattern}`, topic)
        : ODOMETRY_TYPES.includes(schema?.name ?? "");
      if (isRead) this.#hold(needed, () => channel);
    }
  }

  faults(): Fault[] {
    const { ros, resolvePath } = this.#config;
    return this.#needed.flatMap((needed) => {
      const type = needed.input?.type;
      if (type !== undefined && !needed.fault) {
        const definitions = openDefinitions([
          ...(ros.msg_dirs ?? []).map(resolvePath),
          ...installedMsgDirs(),
        ]);
        this.#hold(needed, () => ({ encoding: "cdr", schema: definitions.schemaFor(type) }));
      }
      const { rule, field, keysPath, fault, fitsSome } = needed;
      if (fault === undefined || fitsSome) return [];
      return [
        { path: [...keysPath, field.key], message: `the Rule "${rule}" cannot work: ${fault}` },
      ];
    });
  }

  #hold(needed: NeededField, channel: () => Pick<Channel, "encoding" | "schema">): void {
    try {
      const fault = faultOf(needed, channel());
      needed.fault ??= fault;
      needed.fitsSome ||= fault === undefined;
    } catch (error) {
      // The type is then learned from its publisher, and `status` tells of a fault.
      if (!(error instanceof BadRecordError)) throw error;
    }
  }
}
