import { intersects } from "./key-expr.js";

const CACHED_KEYS_MAX = 10_000;

/** The router sends a message once, with its key: this finds the handlers that asked for it. */
export class KeyRoutes<Handler> {
  readonly #declared = new Map<number, readonly [keyExpr: string, handler: Handler]>();
  readonly #byKey = new Map<string, readonly Handler[]>();

  add(id: number, keyExpr: string, handler: Handler): void {
    this.#declared.set(id, [keyExpr, handler]);
    this.#byKey.clear();
  }

  /** False when it was removed before. */
  remove(id: number): boolean {
    this.#byKey.clear();
    return this.#declared.delete(id);
  }

  match(key: string): readonly Handler[] {
    let handlers = this.#byKey.get(key);
    if (!handlers) {
      handlers = [...this.#declared.values()]
        .filter(([keyExpr]) => intersects(keyExpr, key))
        .map(([, handler]) => handler);
      if (this.#byKey.size >= CACHED_KEYS_MAX) this.#byKey.clear();
      this.#byKey.set(key, handlers);
    }
    return handlers;
  }
}
