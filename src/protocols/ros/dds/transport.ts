/** ROS 2 over DDS, as rmw_fastrtps and rmw_cyclonedds speak it. */
import type { Qos } from "../../../record/qos.js";
import { withTimeout } from "../../../support/deadline.js";
import { ENDPOINTS_MAX, PEERS_MAX } from "../../rtps/discovery.js";
import type { NetworkSettings } from "../../rtps/network.js";
import type { TypedName } from "../names.js";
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
import { topicNameOf } from "./graph.js";
import { DdsNode } from "./node.js";
import { callOnDds, serveOnDds } from "./services.js";
import { DdsSubscription } from "./subscription.js";
import { domainsInUse, hasSharedMemoryOnlyNodes } from "./unseen-nodes.js";

const DISCOVERY_TIMEOUT_MS = 4000;
const NODE_NAMES_TIMEOUT_MS = 700;
/** A reader that has died without a word never acknowledges. */
const FLUSH_TIMEOUT_MS = 3000;
/** A publisher waits for the RTPS thread after this much, which bounds what lies between the threads. */
const UNCONFIRMED_BYTES_MAX: number = 128 * 1024;
const SAMPLE_OVERHEAD_BYTES = 512;
const RMEM_ADVISED_MIN: number = 8 * 1024 * 1024;

export class DdsTransport implements RosTransport {
  readonly place: string;
  readonly ended: AbortSignal;
  readonly #node: DdsNode;
  readonly #settings: NetworkSettings;
  readonly #options: TransportOptions;
  #subscription: { complete(): void } | undefined;

  static async open(settings: NetworkSettings, options: TransportOptions): Promise<DdsTransport> {
    const node = new DdsNode(options);
    await node.open(settings, options.burstMs ?? 0);
    return new DdsTransport(node, settings, options);
  }

  private constructor(node: DdsNode, settings: NetworkSettings, options: TransportOptions) {
    this.place = `on DDS in domain ${settings.domain}`;
    this.ended = node.participant.ended;
    this.#node = node;
    this.#settings = settings;
    this.#options = options;
  }

  async discover(): Promise<void> {
    const node = this.#node;
    await node.participant.ask("discovered", DISCOVERY_TIMEOUT_MS);
    const named = (signal: AbortSignal): Promise<void> =>
      node.changed.until(() => node.knowsAllNodes, signal);
    await withTimeout(node.clock, NODE_NAMES_TIMEOUT_MS, named, this.ended);
  }

  graph(): GraphEndpoint[] {
    return this.#node.graph();
  }

  subscribe<Topic>(subscriber: Subscriber<Topic>): RosSubscription<Topic> {
    const subscription = new DdsSubscription(this.#node, subscriber, this.#options.warn);
    this.#subscription = subscription.samples;
    return subscription;
  }

  advertise(topic: TypedName, qos: Qos): Publication {
    const node = this.#node;
    const id = node.addWriter(topicNameOf(topic), qos);
    let unconfirmedBytes = 0;
    return {
      async publish(payload: Uint8Array): Promise<void> {
        node.write(id, { payload });
        unconfirmedBytes += payload.length + SAMPLE_OVERHEAD_BYTES;
        if (unconfirmedBytes < UNCONFIRMED_BYTES_MAX) return;
        await node.participant.ask("writable", id);
        unconfirmedBytes = 0;
      },
      close: () => node.remove(id),
    };
  }

  serve(service: Service, handler: ServiceHandler): () => void {
    return serveOnDds(this.#node, service, handler);
  }

  async call(service: Service, request: Uint8Array, timeoutMs: number): Promise<Uint8Array> {
    const reply = await callOnDds(this.#node, service, request, timeoutMs);
    if (!reply)
      throw new Error(`nothing serves ${service.name} in domain ${this.#settings.domain}`);
    return reply;
  }

  async flush(): Promise<void> {
    this.#node.announce();
    await this.#node.participant.ask("acknowledged", FLUSH_TIMEOUT_MS);
  }

  async problems(): Promise<string[]> {
    const found = await this.#node.participant.ask("problems");
    if (!found) return [];
    const { domain, reach } = this.#settings;
    const { withoutUdp, secured, isOverLimit, incomplete, receiveBufferBytes, ownPorts } = found;
    const useUdp =
      "Let them use UDP too: unset FASTDDS_BUILTIN_TRANSPORTS, or add a UDPv4 transport to their profile.";
    // Linux reports twice the size that it grants, and needs about that for its own bookkeeping.
    const tooLarge = [...incomplete].filter(([, bytes]) => 4 * bytes > receiveBufferBytes);
    const problems = [
      withoutUdp > 0 &&
        `${withoutUdp} DDS participants offer only TCP, IPv6 or shared memory. ${useUdp}`,
      withoutUdp === 0 &&
        (await hasSharedMemoryOnlyNodes(domain, ownPorts)) &&
        `Some Fast DDS nodes offer only shared memory. ${useUdp}`,
      secured > 0 &&
        `${secured} DDS participants use SROS2, which dc-engine does not speak. Republish their topics from a node that may leave the secured domain.`,
      isOverLimit &&
        `The graph has more than ${PEERS_MAX} participants or ${ENDPOINTS_MAX} endpoints, and the rest is not seen.`,
      ...tooLarge.map(([topic, bytes]) => {
        const needed = Math.max(RMEM_ADVISED_MIN, 2 ** Math.ceil(Math.log2(2 * bytes)));
        return `${topic.slice(2)} is best effort, and its messages of ${bytes} bytes overflow the socket's buffer. Run "sudo sysctl -w net.core.rmem_max=${needed}", and restart.`;
      }),
      // With no endpoint named, a server is only a guess.
      ...(reach === "loopback" ? [] : found.silentServers).map(
        ({ address, port }) => `The Discovery Server at ${address}:${port} does not answer.`,
      ),
    ];
    return problems.filter((problem) => problem !== false);
  }

  async otherDomains(): Promise<number[]> {
    return (await domainsInUse()).filter((domain) => domain !== this.#settings.domain);
  }

  /** For a caller that says which other domains have nodes. */
  async otherComputersHint(): Promise<string> {
    const { otherComputers = [] } = (await this.#node.participant.ask("problems")) ?? {};
    const remedy =
      "use the endpoint dds, with ROS_AUTOMATIC_DISCOVERY_RANGE=SUBNET or ROS_STATIC_PEERS";
    if (otherComputers.length > 0)
      return `There are nodes on another computer, ${otherComputers.join(", ")}: ${remedy}.`;
    if (this.#settings.reach === "loopback")
      return `For nodes on another computer or in a container's own network, ${remedy}.`;
    return "Where the network or a firewall blocks multicast, name the nodes' computers in ROS_STATIC_PEERS.";
  }

  async hints(): Promise<string[]> {
    return [...otherDomainsProblem(await this.otherDomains()), await this.otherComputersHint()];
  }

  async close(): Promise<void> {
    await this.#node.participant.close();
    this.#subscription?.complete();
  }
}
