/** Looks tokens up for the TLS handshake, and cuts off a robot whose token is revoked. */
import type { StoredToken, TokenStore } from "../../../storage/tokens.js";
import { OutageLog } from "../../../support/outage-log.js";
import type { PluginContext } from "../../api/context.js";
import type { ForwardConnection } from "./connection.js";

const POLL_MS = 500;

export class TokenGate {
  readonly #store: TokenStore;
  readonly #context: PluginContext;
  readonly #outage: OutageLog;
  readonly #admitted = new Map<ForwardConnection, StoredToken>();
  #version: string | undefined;
  #timer: unknown;

  constructor(store: TokenStore, context: PluginContext) {
    this.#store = store;
    this.#context = context;
    this.#outage = new OutageLog(context.log, context.clock, "read the tokens");
  }

  /** While the tokens cannot be read, no robot gets in, and those that are connected stay. */
  find(id: string): StoredToken | undefined {
    return this.#read(() => this.#store.find(id));
  }

  admit(connection: ForwardConnection, token: StoredToken): void {
    // The token may have been revoked since its handshake began.
    if (this.find(token.id)?.revoked_at !== null) {
      connection.refuse("revoked", `the token of ${token.robot} is revoked`);
      return;
    }
    this.#admitted.set(connection, token);
    void connection.closed.then(() => this.#admitted.delete(connection));
    this.#timer ??= this.#context.clock.setTimeout(() => this.#poll(), POLL_MS);
  }

  close(): void {
    this.#context.clock.clearTimeout(this.#timer);
    this.#store.close();
  }

  #poll(): void {
    const { clock, log } = this.#context;
    this.#timer = clock.setTimeout(() => this.#poll(), POLL_MS);
    const valid = this.#read(() => {
      const version = this.#store.version();
      const ids = version === this.#version ? undefined : this.#store.validIds();
      this.#version = version;
      return ids;
    });
    if (!valid) return;
    for (const [connection, { id, robot }] of this.#admitted) {
      if (valid.has(id)) continue;
      this.#admitted.delete(connection);
      // Refusals are logged at a limited rate, and this line must not be left out.
      log.warn({ robot }, `cut off ${robot}, whose token has been revoked`);
      connection.refuse("revoked", `the token of ${robot} is revoked`);
    }
  }

  #read<Value>(read: () => Value): Value | undefined {
    try {
      const value = read();
      this.#outage.worked();
      return value;
    } catch (error) {
      this.#outage.failed(error);
      return undefined;
    }
  }
}
