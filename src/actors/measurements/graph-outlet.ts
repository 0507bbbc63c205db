import type { CollectorEntry, Config } from "../../config/model.js";
import { encoderFor } from "../../formats/cdr/encoder.js";
import { codecFor } from "../../formats/payload.js";
import { stringStamped, stringStampedOf } from "../../protocols/ros/string-stamped.js";
import type { Publication } from "../../protocols/ros/transport.js";
import { USUAL_QOS } from "../../record/qos.js";
import type { RawRecord } from "../../record/record.js";
import { joinGraph } from "../ros-presence.js";
import type { Runtime } from "../runtime.js";
import type { Mirror } from "./outbox.js";

/** What may wait for a slow transport. ROS topics are fire-and-forget, so the rest is left out. */
const UNSENT_BYTES_MAX: number = 16 * 1024 * 1024;

/** Publishes the Records of Measurements and Groups as StringStamped, while it is on the graph. */
export class GraphOutlet {
  readonly close: () => Promise<void>;
  readonly #entries: readonly CollectorEntry[];
  readonly #publishers = new Map<string, Publication>();
  readonly #encode: (message: object, incident: string) => Uint8Array;
  #unsentBytes = 0;

  constructor(entries: readonly CollectorEntry[], ros: Config["ros"], runtime: Runtime) {
    const schema = stringStamped(ros.string_stamped);
    const encode = encoderFor(schema);
    const hasIncident = ros.string_stamped === "with_incident_id";
    this.#encode = (message, incident_id) =>
      encode(hasIncident ? { ...message, incident_id } : message);
    this.#entries = entries;
    const presence = { name: "/dc_engine", purpose: "publish on the ROS graph" };
    this.close = joinGraph(ros, runtime, presence, (transport) => {
      for (const { id, output: name } of entries) {
        this.#publishers.set(
          id,
          transport.advertise({ name, type: schema.name, typeHash: schema.typeHash }, USUAL_QOS),
        );
      }
      transport.ended.addEventListener("abort", () => this.#publishers.clear());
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
    void publisher.publish(bytes).then(sent);
    return true;
  }
}
