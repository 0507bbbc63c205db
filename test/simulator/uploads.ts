import { IntentQueue } from "../../src/storage/intents/queue.js";

const PROGRESS = { version: 1, targets: [], complete: false, deleting: [] };

/** Tells an intent from a later one of the same Record. */
const identityOf = (name, { queued }) => JSON.stringify([name, queued]);

/** Uses a host's queue as the Uploader does, and checks what is left in it. */
export class Uploads {
  /** The Files whose intents may have left the queue. */
  #taken = new Set();
  #progressed = new Set();

  constructor(host) {
    this.host = host;
  }

  /** Saves the progress of the oldest intent and removes it. After a fault, it gives up. */
  async takeOne(life) {
    if (life.isUploading) return;
    life.isUploading = true;
    const queue = new IntentQueue(life.disk, this.host.dir);
    try {
      const [name] = await queue.list();
      const intent = name && (await queue.read(name));
      if (!intent) return;
      await queue.saveProgress(name, PROGRESS);
      this.#progressed.add(identityOf(name, intent));
      this.#taken.add(intent.files[0].path);
      await queue.remove(name);
    } catch (error) {
      const isInjected = error.message.endsWith(": simulated");
      if (!isInjected) this.host.world.fail(`an intent cannot be read: ${error.message}`);
    } finally {
      life.isUploading = false;
    }
  }

  /** `records` are those that this host has acknowledged. */
  async check(records, demand) {
    const queue = new IntentQueue(this.host.disk, this.host.dir);
    const queued = new Map();
    for (const name of await queue.list()) {
      const intent = await queue.read(name);
      const { path } = intent.files[0];
      demand(!queued.has(path) || this.#taken.has(path), `${path} has two intents`);
      queued.set(path, intent.record.id);
      if (!this.#progressed.has(identityOf(name, intent))) continue;
      demand(await queue.readProgress(name), `the intent of ${path} has lost its progress`);
    }
    for (const { file, id } of records) {
      if (!file || this.#taken.has(file)) continue;
      demand(queued.has(file), `${file} has no intent on the ${this.host.name}`);
      demand(id === undefined || queued.get(file) === id, `${file} has another Record's intent`);
    }
  }
}
