/** What the commands that serve the console share. */
import { Option } from "commander";
import type { ConsoleSettings } from "../config/console.js";
import type { Config } from "../config/model.js";
import { ConfigError, codeOf } from "../support/errors.js";
import { print, printJson, warn } from "./output.js";
import { stopSignal } from "./running.js";

/** A command line is public, so no flag takes the token. */
export const TOKEN_VARIABLE = "DC_CONSOLE_TOKEN";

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

async function tokenOf(configured: string | undefined): Promise<string | undefined> {
  const { consoleKeys } = await import("../config/console.js");
  const { data, error } = consoleKeys.shape.token.safeParse(
    process.env[TOKEN_VARIABLE] || configured,
  );
  if (error) throw new ConfigError(`${TOKEN_VARIABLE}: ${error.issues[0]?.message}`);
  return data;
}

export async function listenSettings(
  given: string,
  configuredToken?: string,
  announce: (url: string) => void = announceOnStderr,
): Promise<ConsoleSettings> {
  const { consoleKeys } = await import("../config/console.js");
  const { addressText, isLoopback } = await import("../plugins/api/endpoint.js");
  const token = await tokenOf(configuredToken);
  const { data, error } = consoleKeys.safeParse({ listen: given, token });
  if (!data) throw new ConfigError(`--listen: ${error.issues[0]?.message}`);
  if (data.token === undefined && !isLoopback(data.listen.host)) {
    const remedy = `so it needs a token: set ${TOKEN_VARIABLE}`;
    throw new ConfigError(`--listen: ${addressText(data.listen)} is not on loopback, ${remedy}`);
  }
  return { ...data, announce };
}

/** The configuration with the console's address from `--listen`, and its token from the variable. */
export async function withConsole(
  config: Config,
  { listen }: ListenOptions,
  announce?: (url: string) => void,
): Promise<Config> {
  const own = config.console;
  if (listen === undefined)
    return { ...config, console: own && { ...own, token: await tokenOf(own.token) } };
  return { ...config, console: await listenSettings(listen, own?.token, announce) };
}

/** For a command that does nothing but serve: its address is its output. */
export async function serveUntilStopped(
  { listen, json }: ListenOptions & { readonly json?: boolean },
  serve: (settings: ConsoleSettings) => Promise<{ close(): Promise<void> }>,
  configured?: ConsoleSettings,
): Promise<void> {
  const announce = (url: string): unknown =>
    json ? printJson({ url }) : print(`Console: ${url}\nCtrl-C stops it.\n`);
  const signalled = stopSignal();
  const { addressText, isLoopback } = await import("../plugins/api/endpoint.js");
  const token = await tokenOf(configured?.token);
  const serveAt = async (address: string): ReturnType<typeof serve> =>
    serve(await listenSettings(address, token, announce));
  // Off loopback and without a token, the configured address is only for an engine's probes.
  const isUsable = configured && (token !== undefined || isLoopback(configured.listen.host));
  const own = listen === undefined && isUsable ? addressText(configured.listen) : undefined;
  const listening = await serveAt(listen ?? own ?? DEFAULT_LISTEN).catch((error) => {
    if (own === undefined || codeOf(error.cause) !== "EADDRINUSE") throw error;
    warn(`${own} (console.listen) is in use, as it is while the engine runs; taking a free port`);
    return serveAt("127.0.0.1:0");
  });
  await signalled;
  await listening.close();
}
