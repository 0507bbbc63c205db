/** A file that is damaged throughout would otherwise fill the screen and the stored position. */
const FAULTS_MAX = 100;

const MORE: string = `more than ${FAULTS_MAX} parts cannot be read; the others are not listed`;

/** The faults of one file, each once. */
export class FaultList {
  readonly #faults = new Set<string>();

  /** Returns what there is to report, if anything. */
  add(fault: string): string | undefined {
    const entry = this.#faults.size < FAULTS_MAX || this.#faults.has(fault) ? fault : MORE;
    if (this.#faults.has(entry)) return undefined;
    this.#faults.add(entry);
    return entry;
  }

  get all(): string[] {
    return [...this.#faults];
  }
}
