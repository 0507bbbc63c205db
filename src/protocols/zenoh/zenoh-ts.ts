/**
 * Loads `@eclipse-zenoh/zenoh-ts` on Node without flags. The library's own connect needs a global
 * `WebSocket`, prints to standard output and retries for half an hour, so we give the library's
 * session our own link. That uses private parts of the library, so its version is pinned.
 */
import { register } from "node:module";
import type * as ZenohTs from "@eclipse-zenoh/zenoh-ts";

export type Zenoh = typeof ZenohTs;

interface Link {
  onmessage(listener: (message: Uint8Array) => void): void;
  send(message: Uint8Array): Promise<void>;
}

export interface Library {
  readonly zenoh: Zenoh;
  /** `abandon` fails the requests that still wait, whose timers would keep the process alive. */
  attach(link: Link, timeoutMs: number): { session: ZenohTs.Session; abandon(): void };
}

/** The library imports a `.wasm` file. This hook answers for that one URL, and no other. */
function wasmHook(wasmUrl: URL): string {
  const glueUrl = wasmUrl.href.replace(/\.wasm$/, ".js");
  return `
    import { readFile } from "node:fs/promises";
    export async function load(url, context, next) {
      if (url !== ${JSON.stringify(wasmUrl.href)}) return next(url, context);
      const compiled = await WebAssembly.compile(await readFile(new URL(url)));
      const names = WebAssembly.Module.exports(compiled).map(({ name }) => name);
      const source = [
        'import { readFileSync } from "node:fs";',
        'import * as glue from ' + JSON.stringify(${JSON.stringify(glueUrl)}) + ';',
        'const compiled = new WebAssembly.Module(readFileSync(new URL(import.meta.url)));',
        'const [{ module }] = WebAssembly.Module.imports(compiled);',
        'export const { ' + names + ' } = new WebAssembly.Instance(compiled, { [module]: glue }).exports;',
      ].join("\\n");
      return { format: "module", shortCircuit: true, source };
    }`;
}

async function load(): Promise<Library> {
  const entry = import.meta.resolve("@eclipse-zenoh/zenoh-ts");
  const hook = wasmHook(new URL("key_expr/zenoh_keyexpr_wrapper_bg.wasm", entry));
  register(`data:text/javascript,${encodeURIComponent(hook)}`);
  const zenoh: Zenoh = await import(entry);
  const { SessionInner } = await import(new URL("session_inner.js", entry).href);
  return {
    zenoh,
    attach: (link, timeoutMs) => {
      const inner = new SessionInner(link, timeoutMs);
      const abandon = (): void => {
        for (const respond of inner.pendingMessageResponses.values()) respond([]);
      };
      return { session: Reflect.construct(zenoh.Session, [inner]), abandon };
    },
  };
}

let library: Promise<Library> | undefined;

export function loadZenohTs(): Promise<Library> {
  library ??= load();
  return library;
}
