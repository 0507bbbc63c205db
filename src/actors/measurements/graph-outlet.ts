import type { CollectorEntry, Config } from "../../config/model.js";
import { encoderFor } from "../../formats/cdr/encoder.js";
import { codecFor } from "../../formats/payload.js";
import { RosPublisher } from "../../protocols/ros/publisher.js";
import { stringStamped, stringStampedOf } from "../../protocols/ros/string-stamped.js";
import type { RawRecord } from "../../record/record.js";
import { joinGraph } from "../ros-presence.js";
import type { Runtime } from "../runtime.js";
import type { Mirror } from "./outbox.js";

/** What may wait for a slow router. ROS topics are fire-and-forget, so the rest is left out. */
const UNSENT_BYTES_MAX: number = 16 * 1024 * 1024;

/** Publishes the Records of Measurements and Groups as StringStamped, while there is a router. */
export class GraphOutlet {
  readonly close: () => Promise<void>;
  readonly #entries: readonly CollectorEntry[];
  readonly #publishers = new Map<string, RosPublisher>();
  readonly #encode: (message: object, incident: string) => Uint8Array;
  #unsentBytes = 0;

  constructor(entries: readonly CollectorEntry[], ros: Config["ros"], runtime: Runtime) {
    const { clock } = runtime;
    const schema = stringStamped(ros.string_stamped);
    const encode = encoderFor(schema);
    const hasIncident = ros.string_stamped === "with_incident_id";
    this.#encode = (message, incident_id) =>
      encode(hasIncident ? { ...message, incident_id } : message);
    this.#entries = entries;
    const presence = { name: "/dc_engine", purpose: "publish on the ROS graph" };
    this.close = joinGraph(ros, runtime, presence, (node) => {
      for (const { id, output: topic } of entries) {
        this.#publishers.set(id, new RosPublisher(node, { topic, schema, clock }));
      }
      node.session.ended.addEventListener("abort", () => this.#publishers.clear());
    });
  }

  /** Undefined for one that does not publish on the graph. */
  mirrorOf(entry: CollectorEntry): Mirror | undefined {
    if (!this.#entries.includes(entry)) return undefined;
    return (record, incident) => this.#publish(entry, record, incident);
  }

  #publish(
    { id, settings }: CollectorEntry,
    { channel, time, payload }: RawRecord,
    incident: string,
  ): boolean {
    const publisher = this.#publishers.get(id);
    if (!publisher || this.#unsentBytes > UNSENT_BYTES_MAX) return false;
    const json = codecFor(channel).json(payload);
    const bytes = this.#encode(stringStampedOf(json, time, settings.group_key ?? id), incident);
    const sent = (): void => {
      this.#unsentBytes -= bytes.length;
    };
    this.#unsentBytes += bytes.length;
    void publisher.publishCdr(bytes).then(sent);
    return true;
  }
}
