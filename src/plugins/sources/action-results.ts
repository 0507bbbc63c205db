/** Asks an action's server for the result of each goal that ends. Any client may, not only the goal's sender. */
import { encoderFor } from "../../formats/cdr/encoder.js";
import { installedMsgDirs, openDefinitions } from "../../formats/msg/definitions.js";
import { typeHash } from "../../formats/msg/type-hash.js";
import { codecFor } from "../../formats/payload.js";
import { RecordView } from "../../formats/record-view.js";
import type { RosTransport } from "../../protocols/ros/transport.js";
import type { RawRecord, Schema } from "../../record/record.js";
import type { RoutedRecord } from "../../record/routed.js";
import { messageOf } from "../../support/errors.js";
import { LogLimiter } from "../../support/log-limiter.js";
import type { SourceContext } from "../api/source.js";
import { GOAL_STATUS, goalsOf } from "../measurements/robot/goal-status.js";

const STATUS = "/_action/status";
const GET_RESULT = "/_action/get_result";

/** The Source's other messages wait in its queue meanwhile. */
const CALL_TIMEOUT_MS = 1000;
const CALLS_MAX = 4;

const REQUEST = "uint8[16] uuid";

export class ActionResults {
  readonly #topics: ReadonlySet<string>;
  readonly #msgDirs: readonly string[];
  readonly #log: LogLimiter;
  /** By status topic: the goals that its last message listed as ended. */
  readonly #ended = new Map<string, Set<string>>();

  /** Results are asked for where `topics` has an action's `get_result`. */
  constructor(topics: readonly string[], msgDirs: readonly string[], context: SourceContext) {
    this.#topics = new Set(
      topics
        .filter((name) => name.endsWith(GET_RESULT))
        .map((name) => name.replace(GET_RESULT, STATUS)),
    );
    this.#msgDirs = msgDirs.map((dir) => context.resolvePath(dir));
    this.#log = new LogLimiter(context.log, context.clock);
  }

  /** Puts each result, as `{ goal_id, result }` in JSON, before the status that ends its goal. */
  async addTo(
    records: readonly RawRecord[],
    transport: RosTransport | undefined,
  ): Promise<readonly RawRecord[]> {
    if (!transport || !records.some(({ channel }) => this.#topics.has(channel.topic)))
      return records;
    const all: RawRecord[] = [];
    for (const record of records) {
      const { topic } = record.channel;
      try {
        if (this.#topics.has(topic)) all.push(...(await this.#resultsFor(record, transport)));
      } catch (error) {
        this.#log.warn({ topic }, `a mission will lack its result: ${messageOf(error)}`);
      }
      all.push(record);
    }
    return all;
  }

  async #resultsFor(status: RawRecord, transport: RosTransport): Promise<RawRecord[]> {
    const { topic } = status.channel;
    const goals = goalsOf(new RecordView(status as RoutedRecord));
    const ended = goals.filter((goal) => goal.status >= GOAL_STATUS.succeeded).map(({ id }) => id);
    const before = this.#ended.get(topic);
    this.#ended.set(topic, new Set(ended));
    const fresh = before ? ended.filter((id) => !before.has(id)).slice(-CALLS_MAX) : [];
    if (fresh.length === 0) return [];
    const name = topic.replace(STATUS, GET_RESULT);
    const server = transport.graph().find((one) => one.kind === "server" && one.name === name);
    if (!server) throw new Error(`nothing serves ${name}`);
    const definitions = openDefinitions([...this.#msgDirs, ...installedMsgDirs()]);
    const { text } = definitions.schemaFor(server.type.replace(/_GetResult$/, "_Result"));
    // CDR has no mark for a nested message, so the result's fields can stand in the response itself.
    const request: Schema = { name: `${server.type}_Request`, encoding: "ros2msg", text: REQUEST };
    const schema: Schema = {
      name: `${server.type}_Response`,
      encoding: "ros2msg",
      text: `int8 goal_status\n${text}`,
    };
    const service = { ...server, requestHash: server.typeHash, responseHash: typeHash(schema) };
    const resultOf = async (id: string): Promise<RawRecord> => {
      const uuid = Buffer.from(id, "hex");
      const reply = await transport.call(service, encoderFor(request)({ uuid }), CALL_TIMEOUT_MS);
      const result = codecFor({ encoding: "cdr", schema }).json(reply);
      const payload = Buffer.from(
        `{"goal_id":{"uuid":"${uuid.toString("base64")}"},"result":${result}}`,
      );
      return { channel: { topic: name, encoding: "json" }, time: status.time, payload };
    };
    return Promise.all(fresh.map(resultOf));
  }
}
