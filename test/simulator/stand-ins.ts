/** What the build puts in place of the calls that go past the injected Disk, Clock and chance. */
import Database from "better-sqlite3";
import { failure } from "../support/memory-disk.js";
import { running } from "./timeline.js";

export { createHash } from "node:crypto";
export { BUSY_TIMEOUT_MS } from "../../src/storage/sqlite.js";

/** A host runs one engine at a time. */
export const lockFolder = async () => () => {};

/** Nobody connects to the folder's Unix sockets. */
export const listenIn = async () => ({ sockets: new Set(), close: async () => {} });
export const connectIn = () => Promise.reject(failure("ENOENT"));

export const connect = () => running.world.network.connect(running);
export const isIP = () => 4;

export class Listener {
  constructor(_config, _tls, _logs, accept) {
    this.accept = accept;
  }

  async open() {
    running.world.network.listener = { owner: running, accept: this.accept };
  }

  stopAccepting() {
    running.world.network.listener = undefined;
  }

  async close() {}
}

export function randomBytes(count) {
  const bytes = Buffer.allocUnsafe(count);
  for (let at = 0; at < count; at++) bytes[at] = running.timeline.below(256);
  return bytes;
}

/** Both the global one and that of `node:timers/promises`. */
export const setImmediate = (callback) =>
  callback ? running.timeline.after(0, running, callback) : running.sleep(0);

/** The Files that Records name are never read. */
export const realpath = async (path) => path;
export const lstat = async () => ({ size: 1n, isFile: () => true });

export function openDurableSqlite() {
  running.host.database ??= Object.assign(new Database(":memory:"), { close() {} });
  return running.host.database;
}

export const openSqliteToRead = openDurableSqlite;
export const existsSync = () => running.host.database !== undefined;
export const renameSync = () => {};
export const rmSync = () => {};

/** The server's robots go to SQLite, which has a disk of its own. */
export const openFleetStore = async () => ({
  async saveHealth(reports) {
    running.world.health = reports.at(-1);
  },
  async apply() {},
  async close() {},
});
