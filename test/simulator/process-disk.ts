import { failure } from "../support/memory-disk.js";

/**
 * The host's MemoryDisk as one process sees it. Each call takes time, so calls overlap and
 * overtake each other, and each can spring the host's next trap.
 */
export function diskOf(life) {
  const { host, timeline, world } = life;
  const step = (kind, path, work) =>
    new Promise((resolve) => {
      const delayMs = timeline.random() * (kind.startsWith("sync") ? 3 : 0.3);
      timeline.after(delayMs, life, () => {
        const code = host.faultAt(kind, path);
        if (life.isDead) return;
        const isSpace = (name) => name !== "overwrite" && name !== "open" && name !== "remove";
        host.disk.fault = (name) => (code === "ENOSPC" && !isSpace(name) ? undefined : code);
        resolve(kind === "read" && code === "EIO" ? Promise.reject(failure(code)) : work());
        host.disk.fault = () => undefined;
      });
    });
  const sync = (kind, site, path, work) => {
    world.sites.add(site);
    world.trace?.(`${host.name} ${site} ${path}`);
    return step(kind, path, site === world.ignoredSite ? () => undefined : work);
  };
  const change = (kind, what, path, work) => {
    world.trace?.(`${host.name} ${what} ${path}`);
    return step(kind, path, work);
  };
  const fileOf = (path, file) => ({
    size: file.size,
    close: file.close,
    read: (at, length) => step("read", path, () => file.read(at, length)),
    write: (at, bytes) =>
      change("write", `write ${at}+${bytes.length}`, path, () => file.write(at, bytes)),
    truncate: (size) => change("write", `truncate to ${size}`, path, () => file.truncate(size)),
    sync: (site) => sync("sync", site, path, file.sync),
  });
  return {
    open: async (path, mode) =>
      fileOf(
        path,
        await step(mode === "w" ? "entry" : "open", path, () => host.disk.open(path, mode)),
      ),
    list: (dir) => step("read", dir, () => host.disk.list(dir)),
    makeDir: (dir) => step("entry", dir, () => host.disk.makeDir(dir)),
    syncDirAt: (site, dir) => sync("syncDir", site, dir, () => host.disk.syncDir(dir)),
    rename: (from, to) => change("entry", "rename to", to, () => host.disk.rename(from, to)),
    remove: (path) => change("entry", "remove", path, () => host.disk.remove(path)),
    stat: (path) => host.disk.stat(path),
    freeBytes: () => host.freeBytes(),
  };
}
