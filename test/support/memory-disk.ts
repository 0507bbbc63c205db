import { dirname } from "node:path";

const failure = (code) => Object.assign(new Error(`${code}: simulated`), { code });

/** A disk that forgets, tears or keeps whatever was not synced when its power is cut. */
export class MemoryDisk {
  /** By path: what a reader sees now. */
  entries = new Map();
  /** By path: what the last sync of its folder made durable. */
  durableEntries = new Map();
  operations = [];
  free = Number.POSITIVE_INFINITY;
  /** Returns an error's code to make the operation fail. */
  fault = () => undefined;

  #step(name, path) {
    const code = this.fault(name, path);
    if (code) throw failure(code);
    this.operations.push(`${name} ${path}`);
  }

  async open(path, mode) {
    this.#step(mode === "w" ? "create" : "open", path);
    if (mode === "w" && !this.entries.has(path)) {
      this.entries.set(path, { bytes: Buffer.alloc(0), durable: Buffer.alloc(0) });
    }
    const file = this.entries.get(path);
    if (!file) throw failure("ENOENT");
    if (mode === "w") file.bytes = Buffer.alloc(0);
    const resized = (size) => Buffer.concat([file.bytes], size);
    return {
      size: async () => file.bytes.length,
      read: async (at, length) => Buffer.from(file.bytes.subarray(at, at + length)),
      write: async (at, bytes) => {
        this.#step(at + bytes.length > file.bytes.length ? "append" : "overwrite", path);
        file.bytes = resized(Math.max(file.bytes.length, at + bytes.length));
        file.bytes.set(bytes, at);
      },
      truncate: async (size) => {
        this.#step("truncate", path);
        file.bytes = resized(size);
      },
      sync: async () => {
        try {
          this.#step("sync", path);
        } catch (error) {
          // As Linux does: the pages count as clean, and no later sync writes them.
          if (error.code === "EIO") file.unwritten = [file.durable.length, file.bytes.length];
          throw error;
        }
        file.durable = Buffer.from(file.bytes);
        const [from, to] = file.unwritten ?? [0, 0];
        file.durable.subarray(from, to).fill(0);
      },
      close: async () => {},
    };
  }

  async list(dir) {
    const below = [...this.entries.keys()].filter((path) => path.startsWith(`${dir}/`));
    return [...new Set(below.map((path) => path.slice(dir.length + 1).split("/")[0]))];
  }

  async makeDir() {}

  async syncDir(dir) {
    this.#step("syncDir", dir);
    for (const path of new Set([...this.entries.keys(), ...this.durableEntries.keys()])) {
      if (dirname(path) !== dir) continue;
      if (this.entries.has(path)) this.durableEntries.set(path, this.entries.get(path));
      else this.durableEntries.delete(path);
    }
  }

  async rename(from, to) {
    this.#step("rename", from);
    if (!this.entries.has(from)) throw failure("ENOENT");
    this.entries.set(to, this.entries.get(from));
    this.entries.delete(from);
  }

  async remove(path) {
    this.#step("remove", path);
    this.entries.delete(path);
  }

  freeBytes() {
    return this.free;
  }

  /** Makes this disk fail from now on, and returns the one that the next boot finds. */
  cutPower(random) {
    this.fault = () => "ENODEV";
    const next = new MemoryDisk();
    for (const path of new Set([...this.entries.keys(), ...this.durableEntries.keys()])) {
      const file = (random() < 0.5 ? this.entries : this.durableEntries).get(path);
      if (!file) continue;
      const reached = Math.floor(random() * 1.5 * file.bytes.length);
      const bytes = Buffer.concat([
        file.unwritten ? Buffer.alloc(0) : file.bytes.subarray(0, reached),
        file.durable.subarray(file.unwritten ? 0 : reached),
      ]);
      const survivor = { bytes, durable: Buffer.from(bytes) };
      next.entries.set(path, survivor);
      next.durableEntries.set(path, survivor);
    }
    return next;
  }
}
