/** What runs on this computer: DDS nodes, and a Zenoh router at its usual port whenever there is one. */
import { createHash } from "node:crypto";
import { once } from "node:events";
import { EMPTY, map, type Observable, Subject } from "rxjs";
import type { Qos } from "../../record/qos.js";
import { sleep } from "../../support/clock.js";
import { codeOf, messageOf } from "../../support/errors.js";
import { DOMAIN_MAX } from "../rtps/network.js";
import { settingsOfThisComputer } from "./dds/environment.js";
import { DdsTransport } from "./dds/transport.js";
import type { TypedName } from "./names.js";
import {
  type GraphEndpoint,
  otherDomainsProblem,
  type Publication,
  type RosSample,
  type RosSubscription,
  type RosTransport,
  type Service,
  type ServiceHandler,
  type Subscriber,
  TOPICS_MAX,
  type TransportOptions,
} from "./transport.js";
import { ZenohTransport } from "./zenoh/transport.js";

const ROUTER = "tcp/127.0.0.1:7447";
const ROUTER_POLL_MS = 1000;

/** How many samples of a topic may wait for their twin, and for how long. */
const UNMATCHED_MAX = 1024;
const UNMATCHED_NS = 10_000_000_000n;
/** A topic's first samples are remembered anyway, since the other transport may be slower to find it. */
const FIRST_SAMPLES = 64;

interface TopicSide {
  /** Oldest first: the samples that have had no twin yet. */
  readonly unmatched: { readonly digest: string; readonly time: bigint }[];
  samples: number;
}

/**
 * Finds the messages that come on both transports, as they do from `play` or through a bridge. It
 * goes by content, because a topic such as /rosout can also have different publishers on each.
 */
export class TwinFinder {
  readonly #topics = new Map<string, readonly [TopicSide, TopicSide]>();

  isTwin({ topic, payload, time }: RosSample<unknown>, side: 0 | 1): boolean {
    let sides = this.#topics.get(topic);
    if (!sides) {
      if (this.#topics.size >= TOPICS_MAX) this.#topics.clear();
      sides = [
        { unmatched: [], samples: 0 },
        { unmatched: [], samples: 0 },
      ];
      this.#topics.set(topic, sides);
    }
    const [own, other] = side === 0 ? sides : [sides[1], sides[0]];
    if (++own.samples > FIRST_SAMPLES && other.samples === 0) return false;
    // DDS pads a payload with zeros, and may say so in the header.
    const end = payload.findLastIndex((byte) => byte !== 0) + 1;
    const digest = createHash("sha1").update(payload.subarray(4, end)).digest("base64");
    const index = other.unmatched.findIndex(
      (one) => one.digest === digest && time - one.time < UNMATCHED_NS,
    );
    if (index >= 0) other.unmatched.splice(index, 1);
    else if (own.unmatched.push({ digest, time }) > UNMATCHED_MAX) own.unmatched.shift();
    return index >= 0;
  }
}

/** Something that is declared on each transport, and again on each new connection to the router. */
type Declaration = (transport: RosTransport) => void;

export class LocalTransport implements RosTransport {
  readonly place: string;
  readonly #options: TransportOptions;
  /** Undefined in a domain that only Zenoh can have. */
  readonly #dds: DdsTransport | undefined;
  readonly #declarations = new Set<Declaration>();
  readonly #ending = new AbortController();
  #zenoh: ZenohTransport | undefined;
  /** Why a router that is there cannot be used. */
  #routerProblem: string | undefined;
  #following: Promise<void> | undefined;
  #samples: { complete(): void } | undefined;

  static async open(options: TransportOptions): Promise<LocalTransport> {
    const { domain } = options;
    const dds =
      domain > DOMAIN_MAX
        ? undefined
        : await DdsTransport.open(settingsOfThisComputer(domain), options);
    const local = new LocalTransport(dds, options);
    await local.#connect(options.signal);
    local.#following = local.#followRouter();
    return local;
  }

  private constructor(dds: DdsTransport | undefined, options: TransportOptions) {
    this.place = `on this computer in domain ${options.domain}`;
    this.#options = options;
    this.#dds = dds;
    dds?.ended.addEventListener("abort", () => this.#ending.abort(dds.ended.reason));
  }

  get ended(): AbortSignal {
    return this.#ending.signal;
  }

  get #transports(): (DdsTransport | ZenohTransport)[] {
    return [this.#zenoh, this.#dds].filter((transport) => transport !== undefined);
  }

  async discover(): Promise<void> {
    await this.#dds?.discover();
  }

  /** A node that is on both transports, as `play` is, shows once. */
  graph(): GraphEndpoint[] {
    const keyOf = ({ node, kind, name, type }: GraphEndpoint): string =>
      `${node} ${kind} ${name} ${type}`;
    const onZenoh = this.#zenoh?.graph() ?? [];
    const keys = new Set(onZenoh.map(keyOf));
    return [
      ...onZenoh,
      ...(this.#dds?.graph() ?? []).filter((endpoint) => !keys.has(keyOf(endpoint))),
    ];
  }

  subscribe<Topic>(subscriber: Subscriber<Topic>): RosSubscription<Topic> {
    const samples = new Subject<RosSample<Topic>>();
    const foreignSamples = new Subject<void>();
    const latchedTopics = new Subject<string>();
    const twins = new TwinFinder();
    const started: Promise<void>[] = [];
    let onZenoh: RosSubscription<Topic> | undefined;
    const marked = (sample: RosSample<Topic>, side: 0 | 1): RosSample<Topic> =>
      this.#zenoh && twins.isTwin(sample, side) ? { ...sample, isDuplicate: true } : sample;
    const declaration = (transport: RosTransport): void => {
      const subscription = transport.subscribe(subscriber);
      const side = transport === this.#dds ? 0 : 1;
      if (side === 1) onZenoh = subscription;
      subscription.samples.subscribe((sample) => samples.next(marked(sample, side)));
      subscription.foreignSamples.subscribe(() => foreignSamples.next());
      subscription.latchedTopics.subscribe((topic) => latchedTopics.next(topic));
      started[side] = subscription.start();
    };
    this.#samples = samples;
    return {
      samples,
      foreignSamples,
      latchedTopics,
      cachedSamples: (topic): Observable<RosSample<Topic>> =>
        onZenoh?.cachedSamples(topic).pipe(map((sample) => marked(sample, 1))) ?? EMPTY,
      start: async (): Promise<void> => {
        this.#declare(declaration);
        await Promise.all(started);
      },
    };
  }

  advertise(topic: TypedName, qos: Qos): Publication {
    const publications = new WeakMap<RosTransport, Publication>();
    const all = (): Publication[] =>
      this.#transports.flatMap((transport) => publications.get(transport) ?? []);
    const declaration = this.#declare((transport) =>
      publications.set(transport, transport.advertise(topic, qos)),
    );
    return {
      publish: async (payload) =>
        void (await Promise.all(all().map((one) => one.publish(payload)))),
      close: (): void => {
        this.#declarations.delete(declaration);
        for (const publication of all()) publication.close();
      },
    };
  }

  serve(service: Service, handler: ServiceHandler): () => void {
    const stops = new WeakMap<RosTransport, () => void>();
    const declaration = this.#declare((transport) =>
      stops.set(transport, transport.serve(service, handler)),
    );
    return () => {
      this.#declarations.delete(declaration);
      for (const transport of this.#transports) stops.get(transport)?.();
    };
  }

  /** Only one transport is asked, so that a server on both is called once. */
  call(service: Service, request: Uint8Array, timeoutMs: number): Promise<Uint8Array> {
    const isOnZenoh = this.#zenoh
      ?.graph()
      .some(({ kind, name }) => kind === "server" && name === service.name);
    const transport = isOnZenoh ? this.#zenoh : (this.#dds ?? this.#zenoh);
    return (
      transport?.call(service, request, timeoutMs) ??
      Promise.reject(new Error(`nothing serves ${service.name} ${this.place}`))
    );
  }

  async flush(): Promise<void> {
    await Promise.all(this.#transports.map((transport) => transport.flush()));
  }

  async problems(): Promise<string[]> {
    return [
      ...(this.#routerProblem ? [this.#routerProblem] : []),
      ...((await this.#dds?.problems()) ?? []),
    ];
  }

  async hints(): Promise<string[]> {
    const domains = await Promise.all(
      this.#transports.map((transport) => transport.otherDomains()),
    );
    const router = `Nodes on rmw_zenoh need a router at ${ROUTER}: "ros2 run rmw_zenoh_cpp rmw_zenohd".`;
    const hints = [await this.#dds?.otherComputersHint(), this.#zenoh ? undefined : router];
    return [...otherDomainsProblem(domains.flat()), ...hints.filter((hint) => hint !== undefined)];
  }

  async close(): Promise<void> {
    this.#ending.abort(new Error("the transport was closed"));
    await this.#following;
    await Promise.all(this.#transports.map((transport) => transport.close()));
    this.#samples?.complete();
  }

  #declare(declaration: Declaration): Declaration {
    this.#declarations.add(declaration);
    for (const transport of this.#transports) declaration(transport);
    return declaration;
  }

  /** No router is the usual case, and no problem. */
  async #connect(signal: AbortSignal | undefined): Promise<void> {
    try {
      this.#zenoh = await ZenohTransport.open(ROUTER, { ...this.#options, signal });
      this.#routerProblem = undefined;
      for (const declaration of this.#declarations) declaration(this.#zenoh);
    } catch (error) {
      const isAbsent = codeOf((error as Error).cause) === "ECONNREFUSED";
      this.#routerProblem = isAbsent ? undefined : messageOf(error);
    }
  }

  async #followRouter(): Promise<void> {
    const { ended } = this;
    while (!ended.aborted) {
      const zenoh = this.#zenoh;
      if (zenoh && !zenoh.ended.aborted)
        await once(zenoh.ended, "abort", { signal: ended }).catch(() => undefined);
      if (ended.aborted) return;
      if (zenoh)
        this.#options.warn?.(
          `lost the Zenoh router at ${ROUTER}: ${messageOf(zenoh.ended.reason)}`,
        );
      this.#zenoh = undefined;
      await sleep(this.#options.clock, ROUTER_POLL_MS, ended);
      if (!ended.aborted) await this.#connect(ended);
    }
  }
}
