import type { NewRecord, Source, SourceBatch } from "../../plugins/api/source.js";
import { Notifier } from "../../support/notifier.js";

/** The black box's own Source. It has at most one Record for each window that is open. */
export class CaptureReports {
  readonly #waiting = new Set<SourceBatch>();
  readonly #arrived = new Notifier();

  /** Resolves when the Record and the positions are on disk. */
  send(record: NewRecord, positions: SourceBatch["positions"]): Promise<void> {
    return new Promise((resolve) => {
      const acknowledge = (): void => {
        this.#waiting.delete(batch);
        resolve();
      };
      const batch = { records: [record], positions, acknowledge };
      this.#waiting.add(batch);
      this.#arrived.notify();
    });
  }

  /** What waits is sent anew by the windows that the next start takes up. */
  clear(): void {
    this.#waiting.clear();
  }

  /** `written` resolves when no File is being written, which a stop waits for. */
  source(written: () => Promise<void> | undefined): Source {
    const [waiting, arrived] = [this.#waiting, this.#arrived];
    return {
      live: true,
      // So that it is read again after a failure, such as that of an upload's intent.
      connect: () => undefined,
      async *read(signal: AbortSignal): AsyncGenerator<SourceBatch> {
        const sent = new WeakSet<SourceBatch>();
        const unsent = (): SourceBatch[] => [...waiting].filter((batch) => !sent.has(batch));
        for (let isLast = false; !isLast; ) {
          await arrived.until(() => unsent().length > 0, signal);
          isLast = signal.aborted;
          if (isLast) await written();
          for (const batch of unsent()) {
            sent.add(batch);
            yield batch;
          }
        }
      },
    };
  }
}
