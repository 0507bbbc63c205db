import { randomBytes } from "node:crypto";
import type { Qos } from "../../../record/qos.js";
import type { Message, Query, Undeclare } from "../../zenoh/session.js";
import { NO_TYPE_HASH, type TypedName } from "../names.js";
import type { Publication } from "../transport.js";
import { attachmentOf, GID_BYTES } from "./attachment.js";
import { CACHE_CHUNKS, dataKey } from "./keys.js";
import type { ZenohNode } from "./node.js";

/** Whatever the depth, the cache of a latched topic holds at most this, or one larger sample. */
const CACHE_BYTES_MAX: number = 64 * 1024 * 1024;

/** Publishes as an rmw_zenoh node does: with a token, an attachment and, if latched, a cache. */
export class ZenohPublisher implements Publication {
  readonly #node: ZenohNode;
  readonly #typed: TypedName;
  readonly #qos: Qos;
  readonly #key: string;
  /** A Humble node subscribes to this key, which has no type hash. */
  readonly #humbleKey: string;
  readonly #gid: string = randomBytes(GID_BYTES).toString("hex");
  readonly #declared: Undeclare[] = [];
  readonly #cache: Message[] = [];
  #cacheBytes = 0;
  #sequence = 0;

  constructor(node: ZenohNode, typed: TypedName, qos: Qos) {
    const { session, domain } = node;
    this.#node = node;
    this.#typed = typed;
    this.#qos = qos;
    this.#key = dataKey(domain, typed);
    this.#humbleKey = dataKey(domain, { ...typed, typeHash: NO_TYPE_HASH });
    for (const key of qos.durability === "transient_local" ? [this.#key, this.#humbleKey] : []) {
      // `uhlc` tells subscribers to order this cache's samples by their time.
      const cacheKey = `${key}/${CACHE_CHUNKS}/${session.id}/uhlc/_`;
      this.#declared.push(session.serve(cacheKey, (query) => this.#cached(query, key)));
      this.#declared.push(session.declareToken(cacheKey));
    }
    this.#declared.push(node.announce({ ...typed, kind: "publisher", qos }));
  }

  publish(payload: Uint8Array): Promise<void> {
    const { session, clock } = this.#node;
    const time = clock.wallNs();
    const stamp = { sequence: ++this.#sequence, sourceTime: time, gid: this.#gid };
    const { durability, reliability, history } = this.#qos;
    const blocking = reliability === "reliable" && history === "keep_all";
    const isLatched = durability === "transient_local";
    const message = {
      key: this.#key,
      payload,
      attachment: attachmentOf(stamp),
      ...(isLatched && { time }),
    };
    if (isLatched) this.#keep({ ...message, payload: Buffer.from(payload) });
    const sent = session.publish(message, blocking);
    if (!this.#node.hasHumbleSubscriber(this.#typed.name)) return sent;
    return session.publish({ ...message, key: this.#humbleKey }, blocking);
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

  /** A query with wildcards reaches both keys, and is answered once. */
  #cached({ key: asked, parameters = "" }: Query, key: string): Message[] {
    if (key === this.#humbleKey && !asked.includes(NO_TYPE_HASH)) return [];
    const [, newest = "0"] = /(?:^|;)_max=(\d+)/.exec(parameters) ?? [];
    return this.#cache.slice(-Number(newest)).map((message) => ({ ...message, key }));
  }
}
