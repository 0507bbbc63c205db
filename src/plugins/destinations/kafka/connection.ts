import type { SecureContextOptions } from "node:tls";
import { KafkaClient } from "../../../protocols/kafka/client.js";
import { messageOf } from "../../../support/errors.js";
import type { PluginContext } from "../../api/context.js";
import { addressText } from "../../api/endpoint.js";
import { readTlsFiles } from "../../api/tls.js";
import type { ClusterConfig } from "./keys.js";

/** Opens clients, each through the first broker that answers. */
export class Cluster {
  readonly #config: ClusterConfig;
  readonly #context: PluginContext;
  readonly #tls: SecureContextOptions | undefined;
  /** A broker that fails goes last, so a dead broker costs its timeout only once. */
  readonly #brokers: ClusterConfig["brokers"];

  private constructor(config: ClusterConfig, context: PluginContext, tls?: SecureContextOptions) {
    this.#tls = tls;
    this.#config = config;
    this.#context = context;
    this.#brokers = [...config.brokers];
  }

  /** Reads the TLS files, and connects to nothing. */
  static async of(config: ClusterConfig, context: PluginContext): Promise<Cluster> {
    return new Cluster(config, context, config.tls && (await readTlsFiles(config.tls, context)));
  }

  /** `make` gives the client's producer, consumer or admin, which is returned connected. */
  async connect<Role extends { connect(): Promise<void> }>(
    make: (client: KafkaClient) => Role,
    signal: AbortSignal,
  ): Promise<{ client: KafkaClient; role: Role }> {
    const { client_id: clientId, sasl, timeout: timeoutMs } = this.#config;
    const { clock, log } = this.#context;
    const tls = this.#tls;
    const failures: string[] = [];
    for (const seed of [...this.#brokers]) {
      const client = new KafkaClient({ seed, clientId, tls, sasl, timeoutMs, clock, log });
      try {
        const role = make(client);
        await client.call(`the broker ${addressText(seed)}`, signal, () => role.connect());
        return { client, role };
      } catch (error) {
        await client.close();
        signal.throwIfAborted();
        failures.push(messageOf(error));
        this.#brokers.push(...this.#brokers.splice(0, 1));
      }
    }
    throw new Error(failures.join("; "));
  }
}
