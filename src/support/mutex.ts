/** Runs tasks one after another, whether or not the one before has failed. */
export class Mutex {
  #last: Promise<unknown> = Promise.resolve();

  runExclusive<Value>(task: () => Promise<Value>): Promise<Value> {
    const result = this.#last.then(task);
    this.#last = result.catch(() => undefined);
    return result;
  }
}
