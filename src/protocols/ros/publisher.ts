import { randomBytes } from "node:crypto";
import { encoderFor } from "../../formats/cdr/encoder.js";
import type { Definition } from "../../formats/msg/definitions.js";
import type { Clock } from "../../support/clock.js";
import type { Message, Query, Undeclare } from "../zenoh/session.js";
import { attachmentOf, GID_BYTES } from "./attachment.js";
import { CACHE_CHUNKS, dataKey } from "./keys.js";
import { checkName, type RosNode } from "./node.js";
import { type Qos, USUAL_QOS } from "./tokens.js";

interface PublisherOptions {
  readonly topic: string;
  /** Without the schema's text, only `publishCdr` works. */
  readonly schema: Omit<Definition, "text"> & { readonly text: string | null };
  readonly qos?: Partial<Qos>;
  readonly clock: Clock;
}

/** Whatever the depth, the cache of a latched topic holds at most this, or one larger sample. */
const CACHE_BYTES_MAX: number = 64 * 1024 * 1024;

/** Publishes as an rmw_zenoh node does: with a token, an attachment and, if latched, a cache. */
export class RosPublisher {
  readonly #node: RosNode;
  readonly #options: PublisherOptions;
  readonly #qos: Qos;
  readonly #key: string;
  readonly #gid: string = randomBytes(GID_BYTES).toString("hex");
  readonly #declared: Undeclare[] = [];
  readonly #cache: Message[] = [];
  #cacheBytes = 0;
  #sequence = 0;
  #encode: ((value: unknown) => Uint8Array) | undefined;

  constructor(node: RosNode, options: PublisherOptions) {
    const { topic, schema, qos } = options;
    checkName(topic);
    if (!/^\w+\/\w+\/\w+$/.test(schema.name)) {
      throw new Error(`${JSON.stringify(schema.name)} is not the name of a ROS 2 type`);
    }
    const typed = { name: topic, type: schema.name, typeHash: schema.typeHash };
    this.#node = node;
    this.#options = options;
    this.#qos = { ...USUAL_QOS, ...qos };
    this.#key = dataKey(node.domain, typed);
    if (this.#qos.durability === "transient_local") {
      // `uhlc` tells subscribers to order this cache's samples by their time.
      const cacheKey = `${this.#key}/${CACHE_CHUNKS}/${node.session.id}/uhlc/_`;
      this.#declared.push(node.session.serve(cacheKey, (query) => this.#cached(query)));
      this.#declared.push(node.session.declareToken(cacheKey));
    }
    this.#declared.push(node.announce({ ...typed, kind: "publisher", qos: this.#qos }));
  }

  /** Rejects with `BadRecordError` when the value does not fit the type. */
  async publish(value: unknown): Promise<void> {
    this.#encode ??= encoderFor(this.#options.schema);
    await this.publishCdr(this.#encode(value));
  }

  /** Resolves when more can be sent. */
  publishCdr(payload: Uint8Array): Promise<void> {
    const time = this.#options.clock.wallNs();
    const stamp = { sequence: ++this.#sequence, sourceTime: time, gid: this.#gid };
    const message = { key: this.#key, payload, attachment: attachmentOf(stamp) };
    const { durability, reliability, history } = this.#qos;
    const blocking = reliability === "reliable" && history === "keep_all";
    if (durability === "volatile") return this.#node.session.publish(message, blocking);
    this.#keep({ ...message, time, payload: Buffer.from(payload) });
    return this.#node.session.publish({ ...message, time }, blocking);
  }

  close(): void {
    for (const undeclare of this.#declared.toReversed()) undeclare();
  }

  #keep(message: Message): void {
    this.#cacheBytes += message.payload.length;
    this.#cache.push(message);
    const isOver = (): boolean =>
      this.#cache.length > this.#qos.depth || this.#cacheBytes > CACHE_BYTES_MAX;
    while (this.#cache.length > 1 && isOver()) {
      this.#cacheBytes -= this.#cache.shift()?.payload.length ?? 0;
    }
  }

  #cached({ parameters = "" }: Query): Message[] {
    const [, newest = "0"] = /(?:^|;)_max=(\d+)/.exec(parameters) ?? [];
    return this.#cache.slice(-Number(newest));
  }
}
