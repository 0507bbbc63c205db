/** ROS 2 through a router, as rmw_zenoh speaks it. */
import { type Qos, USUAL_QOS } from "../../../record/qos.js";
import { bufferOf } from "../../../support/bytes.js";
import { cancelOnAbort } from "../../../support/deadline.js";
import { openSession } from "../../zenoh/open-session.js";
import type { Undeclare } from "../../zenoh/session.js";
import { NO_TYPE_HASH, type TypedName } from "../names.js";
import {
  type GraphEndpoint,
  otherDomainsProblem,
  type Publication,
  type RosSubscription,
  type RosTransport,
  type Service,
  type ServiceHandler,
  type Subscriber,
  type TransportOptions,
} from "../transport.js";
import { attachmentOf, GID_BYTES, parseAttachment, replyAttachmentOf } from "./attachment.js";
import { dataKey } from "./keys.js";
import { ZenohNode } from "./node.js";
import { ZenohPublisher } from "./publisher.js";
import { ZenohSubscription } from "./subscription.js";
import { graphKeyExpr, parseToken } from "./tokens.js";

/** A sample gets its time when it is read, so a burst is short. */
const BURST_MS_MAX = 40;

export class ZenohTransport implements RosTransport {
  readonly place: string;
  readonly ended: AbortSignal;
  readonly #node: ZenohNode;
  readonly #options: TransportOptions;
  /** By token: its domain. Watched only once someone has asked for `hints`. */
  readonly #domains = new Map<string, number>();
  #watchingDomains: Promise<void> | undefined;
  #subscription: { complete(): void } | undefined;
  #calls = 0;

  static async open(endpoint: string, options: TransportOptions): Promise<ZenohTransport> {
    const { clock, signal } = options;
    const burstMs = Math.min(options.burstMs ?? 0, BURST_MS_MAX);
    const session = await openSession(endpoint, { clock, signal, burstMs });
    const node = new ZenohNode(session, options);
    await cancelOnAbort(signal, () => void session.close(), node.watchGraph());
    return new ZenohTransport(endpoint, node, options);
  }

  private constructor(endpoint: string, node: ZenohNode, options: TransportOptions) {
    this.place = `at ${endpoint} in domain ${node.domain}`;
    this.ended = node.session.ended;
    this.#node = node;
    this.#options = options;
  }

  /** The router gave the graph at the opening. */
  async discover(): Promise<void> {}

  graph(): GraphEndpoint[] {
    return [...this.#node.endpoints.values()];
  }

  subscribe<Topic>(subscriber: Subscriber<Topic>): RosSubscription<Topic> {
    const subscription = new ZenohSubscription(this.#node, subscriber, this.#options.warn);
    this.#subscription = subscription.samples;
    return subscription;
  }

  advertise(topic: TypedName, qos: Qos): Publication {
    return new ZenohPublisher(this.#node, topic, qos);
  }

  serve({ name, type, typeHash }: Service, handler: ServiceHandler): Undeclare {
    const { session, domain, clock } = this.#node;
    const serveAt = (hash: string): Undeclare => {
      const key = dataKey(domain, { name, type, typeHash: hash });
      return session.serve(key, async (query) => {
        if (hash === NO_TYPE_HASH && query.key !== key) return [];
        // Any query with wildcards can reach us, but only a ROS client's query may run the handler.
        const request = bufferOf(query.attachment ?? new Uint8Array());
        if (!parseAttachment(request))
          throw new Error("a ROS request has the attachment of rmw_zenoh");
        const attachment = replyAttachmentOf(request, clock.wallNs());
        return [{ key, payload: await handler(Buffer.from(query.payload ?? [])), attachment }];
      });
    };
    const declared = [
      serveAt(typeHash),
      serveAt(NO_TYPE_HASH),
      this.#node.announce({ kind: "server", name, type, typeHash, qos: USUAL_QOS }),
    ];
    return () => {
      for (const undeclare of declared.toReversed()) undeclare();
    };
  }

  async call(service: Service, payload: Uint8Array, timeoutMs: number): Promise<Uint8Array> {
    const { session, domain, clock } = this.#node;
    const server = this.graph().find(
      ({ kind, name }) => kind === "server" && name === service.name,
    );
    const key = dataKey(domain, server?.typeHash === NO_TYPE_HASH ? server : service);
    const gid = session.id.padStart(2 * GID_BYTES, "0");
    const attachment = attachmentOf({ sequence: ++this.#calls, sourceTime: clock.wallNs(), gid });
    let reply: Buffer | undefined;
    await session.query({ key, payload, attachment }, timeoutMs, (sample) => {
      reply ??= Buffer.from(sample.payload);
    });
    if (!reply) throw new Error(`nothing serves ${service.name} in domain ${domain}`);
    return reply;
  }

  flush(): Promise<void> {
    return this.#node.session.sync();
  }

  async problems(): Promise<string[]> {
    return [];
  }

  /** The domains besides ours in which the router has nodes. */
  async otherDomains(): Promise<number[]> {
    this.#watchingDomains ??= this.#node.session.watchTokens(graphKeyExpr(), (key, alive) => {
      const domain = parseToken(key)?.domain;
      if (alive && domain !== undefined) this.#domains.set(key, domain);
      else this.#domains.delete(key);
    });
    await this.#watchingDomains;
    return [...this.#domains.values()].filter((domain) => domain !== this.#node.domain);
  }

  async hints(): Promise<string[]> {
    const [inOtherDomains = "No other domain has nodes either. They may be using another router."] =
      otherDomainsProblem(await this.otherDomains());
    return [inOtherDomains, "Nodes on DDS use no router: name no endpoint, or the endpoint dds."];
  }

  async close(): Promise<void> {
    await this.#node.session.close();
    this.#subscription?.complete();
  }
}
