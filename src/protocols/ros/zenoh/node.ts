/** Our node in rmw_zenoh's graph, and what that graph shows of the others. */
import { Subject } from "rxjs";
import type { Clock } from "../../../support/clock.js";
import type { Undeclare, ZenohSession } from "../../zenoh/session.js";
import { NO_TYPE_HASH } from "../names.js";
import type { Endpoint, GraphEndpoint, TransportOptions } from "../transport.js";
import { endpointToken, graphKeyExpr, type NodeAddress, nodeToken, parseToken } from "./tokens.js";

export interface ZenohEndpoint extends GraphEndpoint {
  readonly sessionId: string;
  /** The endpoint is a latched publisher of rmw_zenoh before 0.2.3, whose cache has another key. */
  readonly hasOldCache?: boolean;
}

interface RemoteSession {
  /** Only rmw_zenoh before 0.2.3 spells out `volatile` and leaves `transient_local` empty. */
  spellsVolatile: boolean;
  /** The tokens whose durability is empty. */
  readonly unstated: Set<string>;
  tokens: number;
}

/** A session holds one node. */
export class ZenohNode {
  readonly session: ZenohSession;
  readonly domain: number;
  readonly clock: Clock;
  /** By token. */
  readonly endpoints: Map<string, ZenohEndpoint> = new Map();
  readonly changes: Subject<readonly [endpoint: ZenohEndpoint, alive: boolean]> = new Subject();
  readonly #address: NodeAddress;
  readonly #sessions = new Map<string, RemoteSession>();
  /** By topic. */
  readonly #humbleSubscribers = new Map<string, number>();
  #lastEntityId = 0;

  constructor(session: ZenohSession, { node: nodeName, domain, clock }: TransportOptions) {
    this.session = session;
    this.domain = domain;
    this.clock = clock;
    this.#address = { domain, sessionId: session.id, nodeId: 0, nodeName };
    session.declareToken(nodeToken(this.#address));
  }

  /** Resolves once `endpoints` has those that exist. */
  watchGraph(): Promise<void> {
    return this.session.watchTokens(graphKeyExpr(this.domain), (key, alive) =>
      this.#onToken(key, alive),
    );
  }

  /** Shows an endpoint in the graph. Declare its handler first: other nodes use it at once. */
  announce(endpoint: Endpoint): Undeclare {
    return this.session.declareToken(endpointToken(this.#address, ++this.#lastEntityId, endpoint));
  }

  hasHumbleSubscriber(topic: string): boolean {
    return this.#humbleSubscribers.has(topic);
  }

  #onToken(key: string, alive: boolean): void {
    const { endpoint, nodeName: node = "", sessionId = "", durabilityCode } = parseToken(key) ?? {};
    if (!endpoint || sessionId === this.session.id) return;
    const session = this.#sessions.get(sessionId) ?? {
      spellsVolatile: false,
      unstated: new Set(),
      tokens: 0,
    };
    session.tokens += alive ? 1 : -1;
    if (session.tokens > 0) this.#sessions.set(sessionId, session);
    else this.#sessions.delete(sessionId);
    session.unstated.delete(key);
    this.#set(key, alive ? { ...endpoint, node, sessionId } : undefined);
    if (alive && durabilityCode === "") session.unstated.add(key);
    session.spellsVolatile ||= durabilityCode === "2";
    if (!session.spellsVolatile) return;
    for (const token of session.unstated) {
      const misread = this.endpoints.get(token) as ZenohEndpoint;
      this.#set(token, {
        ...misread,
        qos: { ...misread.qos, durability: "transient_local" },
        hasOldCache: true,
      });
    }
    session.unstated.clear();
  }

  #set(key: string, endpoint: ZenohEndpoint | undefined): void {
    const old = this.endpoints.get(key);
    if (endpoint) this.endpoints.set(key, endpoint);
    else this.endpoints.delete(key);
    if (old) this.#changed(old, false);
    if (endpoint) this.#changed(endpoint, true);
  }

  #changed(endpoint: ZenohEndpoint, alive: boolean): void {
    const { kind, name, typeHash } = endpoint;
    if (kind === "subscription" && typeHash === NO_TYPE_HASH) {
      const count = (this.#humbleSubscribers.get(name) ?? 0) + (alive ? 1 : -1);
      if (count > 0) this.#humbleSubscribers.set(name, count);
      else this.#humbleSubscribers.delete(name);
    }
    this.changes.next([endpoint, alive]);
  }
}
