import type { Undeclare, ZenohSession } from "../zenoh/session.js";
import { nameFault } from "./keys.js";
import { type Endpoint, endpointToken, type NodeAddress, nodeToken } from "./tokens.js";

/** Our node in the ROS graph, for as long as the session lasts. A session holds one node. */
export class RosNode {
  readonly session: ZenohSession;
  readonly domain: number;
  readonly #address: NodeAddress;
  #lastEntityId = 0;

  /** `name` is such as `/dc_engine`. */
  constructor(session: ZenohSession, domain: number, name: string) {
    checkName(name);
    this.session = session;
    this.domain = domain;
    this.#address = { domain, sessionId: session.id, nodeId: 0, nodeName: name };
    session.declareToken(nodeToken(this.#address));
  }

  /** Shows an endpoint in the graph. Declare its handler first: other nodes use it at once. */
  announce(endpoint: Endpoint): Undeclare {
    return this.session.declareToken(endpointToken(this.#address, ++this.#lastEntityId, endpoint));
  }
}

/** A router ends the session of a client that sends a faulty key. */
export function checkName(name: string): void {
  const fault = nameFault(name);
  if (fault) throw new Error(fault);
}
