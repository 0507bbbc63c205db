/** `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, for every HTTP client. */
import type { Agent, ClientRequest } from "node:http";
import { BlockList, isIP, type Socket } from "node:net";
import { unescape as percentDecoded } from "node:querystring";
import { HttpProxyAgent } from "http-proxy-agent";
import { HttpsProxyAgent } from "https-proxy-agent";
import { messageOf } from "../../support/errors.js";

/** Through a proxy, these would name the proxy's own machine. */
const LOOPBACK = ["localhost", "127.0.0.0/8", "::1", "0.0.0.0", "::"];

export interface HttpProxy {
  /** Has no login, so that it can be logged. */
  readonly origin: string;
  /** The headers hold the login. */
  readonly headers: Readonly<Record<string, string>>;
}

export function basicAuthorization(user: string, password: string): string {
  return `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}`;
}

/** Lower case wins, as in curl. */
function variable(name: string): string {
  return (process.env[name.toLowerCase()] || process.env[name] || "").trim();
}

function withoutBrackets(host: string): string {
  return host.replace(/^\[|\]$/g, "");
}

function isInSubnet(address: string, subnet: string): boolean {
  const [, base = "", bits] = /^([^/]*)(?:\/(\d+))?$/.exec(subnet) ?? [];
  const bitsMax = isIP(base) === 4 ? 32 : 128;
  const length = Number(bits ?? bitsMax);
  if (!isIP(base) || length > bitsMax) return false;
  const familyOf = (ip: string): "ipv4" | "ipv6" => (isIP(ip) === 4 ? "ipv4" : "ipv6");
  const list = new BlockList();
  list.addSubnet(base, length, familyOf(base));
  return list.check(address, familyOf(address));
}

/** An entry is `*`, a domain with all below it, an address or a CIDR range, and may have a port. */
function matches(entry: string, url: URL): boolean {
  const [, name = entry, port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (port && port !== (url.port || (url.protocol === "https:" ? "443" : "80"))) return false;
  if (name === "*") return true;
  const host = withoutBrackets(url.hostname).replace(/\.$/, "");
  if (isIP(host)) return isInSubnet(host, withoutBrackets(name));
  return `.${host}`.endsWith(`.${name.replace(/^\*?\.|\.$/g, "")}`);
}

/** Undefined for a direct connection. Throws if the variable holds no URL of an HTTP proxy. */
export function proxyFor(url: URL): HttpProxy | undefined {
  const name = url.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const text = variable(name);
  if (text === "") return undefined;
  const direct = [
    ...LOOPBACK,
    ...variable("NO_PROXY")
      .toLowerCase()
      .split(/[\s,]+/),
  ];
  if (direct.some((entry) => matches(entry, url))) return undefined;
  const proxy = URL.parse(text.includes("://") ? text : `http://${text}`);
  // With a `/`, `?` or `#` in it, the start of a password would pass for the port.
  if (!proxy || !/^https?:$/.test(proxy.protocol) || !/^[^/]*\/\/[^/]*\/$/.test(proxy.href)) {
    const form = "http://[USER:PASSWORD@]HOST:PORT; in a password, write / ? # as %2F %3F %23";
    throw new Error(`${name} (or ${name.toLowerCase()}) is not a URL like ${form}`);
  }
  const { origin, username, password } = proxy;
  if (!username && !password) return { origin, headers: {} };
  const login = basicAuthorization(percentDecoded(username), percentDecoded(password));
  return { origin, headers: { "Proxy-Authorization": login } };
}

/** The library would pass a proxy's refusal off as the server's answer. */
class TunnelAgent extends HttpsProxyAgent<string> {
  override async connect(
    request: ClientRequest,
    options: Parameters<HttpsProxyAgent<string>["connect"]>[1],
  ): Promise<Socket> {
    let status = 0;
    request.once("proxyConnect", ({ statusCode }) => {
      status = statusCode;
    });
    const socket = await super.connect(request, options).catch((error) => {
      throw new Error(`the proxy ${this.proxy.origin}: ${messageOf(error)}`);
    });
    if (status === 200) return socket;
    const advice = status === 407 ? ": check the login in HTTPS_PROXY" : "";
    throw new Error(`the proxy ${this.proxy.origin} answered CONNECT with ${status}${advice}`);
  }
}

/** HTTPS goes through a CONNECT tunnel, which has `timeoutMs` to open. */
export function proxyAgent({ origin, headers }: HttpProxy, url: URL, timeoutMs: number): Agent {
  // No keep-alive for plain HTTP: tinyproxy closes after each answer without saying so.
  if (url.protocol === "http:") return new HttpProxyAgent(origin, { headers });
  return new TunnelAgent(origin, { headers, keepAlive: true, timeout: timeoutMs });
}
