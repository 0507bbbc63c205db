/** Requests to the console's API. Paths are relative, so the page also works under a prefix. */
import { useEffect, useState } from "preact/hooks";
import type { ApiError } from "../api.js";
import { onRecovery, useRecovery } from "./recovery.js";

const TOKEN_KEY = "dc-engine-token";

export class RequestError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** A refusal stays true, but an outage ends. */
export function isOutage(error: unknown): boolean {
  return !(error instanceof RequestError) || error.status >= 500 || error.status === 401;
}

/** The token lasts as long as the tab, and is never in a URL. */
export function keepToken(token: string): void {
  sessionStorage.setItem(TOKEN_KEY, token);
}

export function hasToken(): boolean {
  return sessionStorage.getItem(TOKEN_KEY) !== null;
}

export async function request(path: string, init: RequestInit = {}): Promise<Response> {
  const headers = new Headers(init.headers);
  if (hasToken()) headers.set("authorization", `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`);
  const response = await fetch(`.${path}`, { ...init, headers }).catch(() => {
    throw new Error("The console's server does not answer.");
  });
  if (response.ok) return response;
  const body: Partial<ApiError> = await response.json().catch(() => ({}));
  throw new RequestError(response.status, body.error ?? `The server answered ${response.status}.`);
}

export async function post<Reply>(
  path: string,
  body: object = {},
  init: RequestInit = {},
): Promise<Reply> {
  const headers = { "content-type": "application/json" };
  return (
    await request(path, { ...init, method: "POST", headers, body: JSON.stringify(body) })
  ).json();
}

export function saveFile(name: string, content: Blob): void {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** A plain link would not carry the token. */
export async function download(name: string, path: string): Promise<void> {
  saveFile(name, await (await request(path)).blob());
}

interface Loaded<Reply> {
  readonly reply?: Reply | undefined;
  readonly error?: string;
}

/**
 * Gets `path`, and again `everyMs` after each answer or when `version` changes. A failure keeps
 * the last reply, and is tried again when the server is back. Without a path it gets nothing.
 */
export function useGet<Reply>(
  path: string | undefined,
  everyMs?: number,
  version?: unknown,
): Loaded<Reply> {
  const [loaded, setLoaded] = useState<Loaded<Reply> & { path?: string }>({});
  useEffect(() => {
    if (path === undefined) return;
    const stop = new AbortController();
    let timer: number | undefined;
    let hasFailed = false;
    const load = async (): Promise<void> => {
      clearTimeout(timer);
      hasFailed = false;
      try {
        const reply = await (await request(path, { signal: stop.signal })).json();
        setLoaded({ path, reply });
      } catch (thrown) {
        if (stop.signal.aborted) return;
        const error = (thrown as Error).message;
        hasFailed = true;
        setLoaded((last) => ({ ...(last.path === path && last), path, error }));
      }
      if (everyMs && !stop.signal.aborted) timer = setTimeout(load, everyMs);
    };
    void load();
    const stopListening = onRecovery(() => hasFailed && void load());
    return () => {
      stopListening();
      stop.abort();
      clearTimeout(timer);
    };
  }, [path, everyMs, version]);
  return loaded.path === path ? loaded : {};
}

interface Action {
  readonly busy: boolean;
  readonly error?: string;
  run(work: () => Promise<unknown>): void;
}

/** What a button does: one thing at a time, with its failure kept to be shown while it holds. */
export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, "run"> & { isOutage?: boolean }>({ busy: false });
  useRecovery(() => setState((last) => (last.isOutage ? { busy: false } : last)));
  const run = (work: () => Promise<unknown>): void => {
    if (state.busy) return;
    setState({ busy: true });
    work().then(
      () => setState({ busy: false }),
      (error: Error) => setState({ busy: false, error: error.message, isOutage: isOutage(error) }),
    );
  };
  return { ...state, run };
}
