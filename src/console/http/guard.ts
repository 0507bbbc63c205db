/** Who may ask. A page of another site can make a browser send requests to loopback too. */
import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { isIP } from "node:net";
import { hostname } from "node:os";
import type { ConsoleSettings } from "../../config/console.js";
import { isLoopback } from "../../plugins/api/endpoint.js";
import { HttpError } from "./reply.js";

function firstLabel(name: string): string | undefined {
  return name.toLowerCase().split(".")[0];
}

/** A site that rebinds its name to this address still sends that name. The port may be a tunnel's. */
function isOwnHost(header: string, { listen, token }: ConsoleSettings): boolean {
  const [, bracketed, name] = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::\d+)?$/i.exec(header) ?? [];
  const host = bracketed ?? name ?? "";
  if (isLoopback(host)) return true;
  if (token === undefined) return false;
  const isListened = host.toLowerCase() === listen.host.toLowerCase();
  return isIP(host) !== 0 || isListened || firstLabel(host) === firstLabel(hostname());
}

function digestOf(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}

function isData(path: string): boolean {
  return path.startsWith("/api/") || path === "/metrics";
}

/** Throws a `Refusal`. The page's own files are public, so that it can ask for the token. */
export function guard(request: IncomingMessage, path: string, settings: ConsoleSettings): void {
  const { host = "", origin, "sec-fetch-site": deps } = request.headers;
  if (!isOwnHost(host, settings)) {
    throw new HttpError(403, "the Host header does not name this computer: use its IP address");
  }
  if (!isData(path)) return;
  // A program such as curl sends neither header; a browser cannot leave out both.
  const isForeign =
    origin === undefined
      ? deps === "cross-site" || deps === "same-site"
      : origin.replace(/^https?:\/\//, "").toLowerCase() !== host.toLowerCase();
  if (isForeign) throw new HttpError(403, "the request's Origin is not the console's own page");
  requireToken(request, path, settings.token);
}

export function requireToken(
  request: IncomingMessage,
  path: string,
  token: string | undefined,
): void {
  if (token === undefined || !isData(path)) return;
  const given = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? "")?.[1] ?? "";
  if (!timingSafeEqual(digestOf(given), digestOf(token))) {
    throw new HttpError(401, given ? "the token is wrong" : "the console needs its token");
  }
}
