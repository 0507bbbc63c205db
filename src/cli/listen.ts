/** What the commands that serve the console share. */
import { Option } from "commander";
import type { ConsoleSettings } from "../config/console.js";
import type { Config } from "../config/model.js";
import { ConfigError } from "../record/errors.js";
import { print, printJson } from "./output.js";
import { stopSignal } from "./running.js";

/** A command line is public, so no flag takes the token. */
const TOKEN_VARIABLE = "DC_CONSOLE_TOKEN";

export const DEFAULT_LISTEN = "127.0.0.1:8420";

export interface ListenOptions {
  readonly listen?: string;
}

export function listenOption(): Option {
  const about = `serve the console there; off loopback it needs ${TOKEN_VARIABLE}`;
  return new Option("--listen <address>", about);
}

function announceOnStderr(url: string): void {
  process.stderr.write(`Console: ${url}\n`);
}

export async function listenSettings(
  given: string,
  configuredToken?: string,
  announce: (url: string) => void = announceOnStderr,
): Promise<ConsoleSettings> {
  const { consoleKeys } = await import("../config/console.js");
  const { addressText, isLoopback } = await import("../plugins/endpoint.js");
  const token = process.env[TOKEN_VARIABLE] || configuredToken;
  const { data, error } = consoleKeys.safeParse({ listen: given, token });
  if (!data) {
    const [issue] = error.issues;
    const place = issue?.path[0] === "token" ? TOKEN_VARIABLE : "--listen";
    throw new ConfigError(`${place}: ${issue?.message}`);
  }
  if (data.token === undefined && !isLoopback(data.listen.host)) {
    const remedy = `so it needs a token: set ${TOKEN_VARIABLE}`;
    throw new ConfigError(`--listen: ${addressText(data.listen)} is not on loopback, ${remedy}`);
  }
  return { ...data, announce };
}

/** The configuration with the console that `--listen` asks for, if it does. */
export async function withConsole(
  config: Config,
  { listen }: ListenOptions,
  announce?: (url: string) => void,
): Promise<Config> {
  if (listen === undefined) return config;
  return { ...config, console: await listenSettings(listen, config.console?.token, announce) };
}

/** For a command that does nothing but serve: its address is its output. */
export async function serveUntilStopped(
  { listen = DEFAULT_LISTEN, json }: ListenOptions & { readonly json?: boolean },
  serve: (settings: ConsoleSettings) => Promise<{ close(): Promise<void> }>,
): Promise<void> {
  const announce = (url: string): unknown =>
    json ? printJson({ url }) : print(`Console: ${url}\nCtrl-C stops it.\n`);
  const signalled = stopSignal();
  const listening = await serve(await listenSettings(listen, undefined, announce));
  await signalled;
  await listening.close();
}
