import { dirname } from "node:path";

/** The unit that reaches the disk whole or not at all. */
const SECTOR = 512;

export const failure = (code) => Object.assign(new Error(`${code}: simulated`), { code });

const resized = (bytes, size) => Buffer.concat([bytes], size);

/** Picks from what was not synced: none of it, all of it, or each part by itself. */
function picker(random) {
  const share = [0, 0.5, 0.9, 1][Math.floor(random() * 4)];
  return () => random() < share;
}

let inodes = 0n;

class MemoryFile {
  ino = ++inodes;
  /** The sectors that the next sync writes. */
  dirty = new Set();

  constructor(content = Buffer.alloc(0)) {
    /** In the page cache. */
    this.bytes = content;
    /** On the disk. It is replaced, and never changed in place. */
    this.durable = Buffer.from(content);
  }

  write(at, bytes) {
    const from = Math.min(at, this.bytes.length);
    if (at + bytes.length > this.bytes.length) this.bytes = resized(this.bytes, at + bytes.length);
    this.bytes.set(bytes, at);
    this.#touch(from, at + bytes.length);
  }

  truncate(size) {
    if (size > this.bytes.length) this.#touch(this.bytes.length, size);
    this.bytes = resized(this.bytes, size);
  }

  sync() {
    this.durable = this.#written(this.bytes.length, () => true);
    this.dirty.clear();
  }

  /** What the disk may have while the kernel is still at work: any of the sectors, at any length. */
  torn(random) {
    const [before, now] = [this.durable.length, this.bytes.length];
    if (this.dirty.size === 0 && before === now) return Buffer.from(this.durable);
    const between = before + Math.floor(random() * (now - before));
    return this.#written([before, between, now, now][Math.floor(random() * 4)], picker(random));
  }

  /** The cache forgets its clean pages. That shows only where a failed sync left them unwritten. */
  evict() {
    this.bytes = this.#written(this.bytes.length, () => true);
  }

  #touch(from, to) {
    for (let at = from - (from % SECTOR); at < to; at += SECTOR) this.dirty.add(at);
  }

  #written(size, reaches) {
    const content = resized(this.durable, size);
    for (const at of this.dirty) {
      if (at < size && at < this.bytes.length && reaches()) {
        this.bytes.copy(content, at, at, Math.min(at + SECTOR, this.bytes.length));
      }
    }
    return content;
  }
}

/** A disk that forgets, tears or keeps whatever was not synced when its power is cut. */
export class MemoryDisk {
  /** By path: what a reader sees now. */
  entries = new Map();
  /** By path: what the last sync of its folder made durable. */
  durableEntries = new Map();
  /** By path: whether its parent has been synced since it was made. */
  folders = new Map([["/", true]]);
  operations = [];
  free = Number.POSITIVE_INFINITY;
  /** Returns an error's code to make the operation fail. */
  fault = () => undefined;
  /** Decides how much of a failed operation is done all the same. By default, none. */
  random = () => 0;

  #step(name, path, onFailure) {
    const code = this.fault(name, path);
    if (code) {
      // A disk without power does nothing more.
      if (code !== "ENODEV") onFailure?.();
      throw failure(code);
    }
    this.operations.push(`${name} ${path}`);
  }

  async open(path, mode) {
    this.#step(mode === "w" ? "create" : "open", path);
    if (mode === "w" && !this.entries.has(path)) this.entries.set(path, new MemoryFile());
    const file = this.entries.get(path);
    if (!file) throw failure("ENOENT");
    const truncate = (size) => {
      // What is cut off may have been written back by then, and the cut itself may be lost.
      if (size < file.bytes.length) file.durable = file.torn(this.random);
      file.truncate(size);
    };
    if (mode === "w") truncate(0);
    return {
      size: async () => file.bytes.length,
      read: async (at, length) => Buffer.from(file.bytes.subarray(at, at + length)),
      write: async (at, bytes) => {
        this.#step(at + bytes.length > file.bytes.length ? "append" : "overwrite", path, () => {
          const taken = Math.floor(this.random() * bytes.length);
          if (taken > 0) file.write(at, bytes.subarray(0, taken));
        });
        file.write(at, bytes);
      },
      truncate: async (size) => {
        this.#step("truncate", path);
        truncate(size);
      },
      sync: async () => {
        this.#step("sync", path, () => {
          // As Linux does: the pages count as clean, and no later sync writes them.
          file.durable = file.torn(this.random);
          file.dirty.clear();
        });
        file.sync();
      },
      close: async () => {},
    };
  }

  async list(dir) {
    const [names, prefix] = [new Set(), `${dir}/`];
    for (const paths of [this.folders.keys(), this.entries.keys()]) {
      for (const path of paths) {
        if (path.startsWith(prefix)) names.add(path.slice(prefix.length).split("/", 1)[0]);
      }
    }
    return [...names];
  }

  async makeDir(dir) {
    const missing = [];
    for (let path = dir; !this.folders.has(path); path = dirname(path)) missing.unshift(path);
    for (const path of missing) {
      this.#step("makeDir", path);
      this.folders.set(path, false);
    }
    return missing[0];
  }

  async syncDir(dir) {
    this.#step("syncDir", dir);
    const prefix = dir === "/" ? dir : `${dir}/`;
    const isIn = (path) => path.startsWith(prefix) && !path.includes("/", prefix.length);
    for (const path of this.folders.keys()) if (isIn(path)) this.folders.set(path, true);
    for (const path of this.durableEntries.keys()) {
      if (isIn(path) && !this.entries.has(path)) this.durableEntries.delete(path);
    }
    for (const [path, file] of this.entries) if (isIn(path)) this.durableEntries.set(path, file);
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

  stat(path) {
    const ino = this.entries.get(path)?.ino ?? (this.folders.has(path) ? 0n : undefined);
    return ino === undefined ? undefined : { ino, mtimeNs: 0n };
  }

  freeBytes() {
    return this.free;
  }

  evictCache() {
    for (const file of this.entries.values()) file.evict();
  }

  /** Makes this disk fail from now on, and returns the one that the next boot finds. */
  cutPower(random) {
    this.fault = () => "ENODEV";
    const next = new MemoryDisk();
    const lost = [];
    const isOrphan = (path) => lost.some((folder) => path.startsWith(`${folder}/`));
    for (const [path, isDurable] of this.folders) {
      if (isOrphan(path) || (!isDurable && random() < 0.5)) lost.push(path);
      else next.folders.set(path, true);
    }
    const chosen = new Map();
    for (const path of new Set([...this.entries.keys(), ...this.durableEntries.keys()])) {
      const [now, before] = [this.entries.get(path), this.durableEntries.get(path)];
      chosen.set(path, now === before || random() < 0.5 ? now : before);
    }
    // A rename is atomic, so a file cannot lose both its old name and its new one.
    const [named, kept] = [new Set(this.entries.values()), new Set(chosen.values())];
    for (const [path, before] of this.durableEntries) {
      if (named.has(before) && !kept.has(before)) chosen.set(path, before);
    }
    for (const [path, file] of chosen) {
      if (!file || isOrphan(path)) continue;
      const survivor = new MemoryFile(file.torn(random));
      next.entries.set(path, survivor);
      next.durableEntries.set(path, survivor);
    }
    return next;
  }
}
