/**
 * Runs one command of the built CLI after another, for `cli.ts`. Each command gets the bundle's modules
 * anew, but Node, the bytecode and the packages outside the bundle are loaded only once.
 *
 * A request is a line of JSON on descriptor 3. A command has ended when its process would: when the event
 * loop is empty. Then both outputs get the end mark and the exit status. If the command has left anything
 * behind that only an exit undoes, the process exits instead.
 */
import { once } from "node:events";
import { readdirSync, readSync } from "node:fs";
import { createRequire } from "node:module";
import { setImmediate } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import v8 from "node:v8";
import { Script } from "node:vm";

const [cliPath, endMark] = process.argv.slice(2);
const url = pathToFileURL(cliPath).href;
const [require, meta] = [createRequire(url), { url, resolve: import.meta.resolve }];
const emitters = [process, process.stdout, process.stderr];

// The flags, and the observers that set them, would outlast their command.
v8.setFlagsFromString = () => {};
PerformanceObserver.prototype.observe = () => {};

const timers = new Set();
for (const name of ["setTimeout", "setInterval"]) {
  globalThis[name] = new Proxy(globalThis[name], {
    apply(start, _, args) {
      const timer = start(...args);
      timers.add(timer);
      return timer;
    },
  });
}

function nextRequest() {
  const pieces = [];
  while (pieces.at(-1)?.at(-1) !== 10) {
    const piece = Buffer.alloc(16_384);
    const length = readSync(3, piece);
    if (length === 0) process.exit();
    pieces.push(piece.subarray(0, length));
  }
  return JSON.parse(Buffer.concat(pieces));
}

const listeners = () =>
  emitters.flatMap((emitter) =>
    emitter
      .eventNames()
      .flatMap((name) => emitter.listeners(name).map((listener) => ({ emitter, name, listener }))),
  );

const openFiles = () => readdirSync("/dev/fd").length;

let hasImportedFile = false;

/** A module of the user's, such as a plugin, would be cached for the next command. */
function importModule(specifier) {
  hasImportedFile ||= !specifier.startsWith("node:");
  return import(specifier);
}

/** Importing the launcher runs its script, so the first run is held back. */
async function loadScript() {
  const { runInThisContext } = Script.prototype;
  Script.prototype.runInThisContext = () => () => {};
  const { script } = await import(url);
  Script.prototype.runInThisContext = runInThisContext;
  return script;
}

const script = await loadScript();

for (;;) {
  const { args, cwd, env, umask } = nextRequest();
  process.argv = [process.execPath, cliPath, ...args];
  process.chdir(cwd);
  process.umask(umask);
  for (const name of Object.keys(process.env)) if (!(name in env)) delete process.env[name];
  Object.assign(process.env, env);
  const [filesBefore, listenersBefore] = [openFiles(), listeners()];
  await script.runInThisContext()(require, meta, importModule);
  // Node emits the event again only if the loop has had work since, and a command may have given it none.
  await setImmediate();
  await once(process, "beforeExit");
  const added = listeners().filter(({ listener }) =>
    listenersBefore.every((one) => one.listener !== listener),
  );
  const waitsForExit = added.some(({ name }) => name === "exit");
  if (hasImportedFile || waitsForExit || openFiles() > filesBefore) process.exit();
  for (const { emitter, name, listener } of added) emitter.off(name, listener);
  for (const timer of timers) clearTimeout(timer);
  timers.clear();
  const end = `${endMark}${process.exitCode ?? 0}\n`;
  process.exitCode = undefined;
  for (const stream of [process.stdout, process.stderr]) {
    await new Promise((resolve) => stream.write(end, resolve));
  }
}
