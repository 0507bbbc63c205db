/** Lets tasks sleep until something has changed. They check their own condition afterwards. */
export class Notifier {
  readonly #waiters = new Set<() => void>();

  /** Resolves at the next `notify`, or when the signal aborts. */
  wait(signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      if (signal?.aborted) return resolve();
      const wake = (): void => {
        this.#waiters.delete(wake);
        signal?.removeEventListener("abort", wake);
        resolve();
      };
      this.#waiters.add(wake);
      signal?.addEventListener("abort", wake);
    });
  }

  /** Resolves once the condition holds, or when the signal aborts. */
  async until(condition: () => boolean, signal?: AbortSignal): Promise<void> {
    while (!condition() && !signal?.aborted) await this.wait(signal);
  }

  notify(): void {
    for (const wake of this.#waiters) wake();
  }
}
