import { afterEach, expect, test, vi } from "vitest";
import { proxyFor } from "../../src/protocols/http/proxy.js";

afterEach(() => vi.unstubAllEnvs());

function proxyOf(url, variables) {
  for (const name of ["http_proxy", "https_proxy", "no_proxy"]) {
    for (const each of [name, name.toUpperCase()]) vi.stubEnv(each, variables[each]);
  }
  return proxyFor(new URL(url));
}

test("each scheme has its variable, and lower case wins", () => {
  const variables = {
    HTTP_PROXY: "a:1",
    HTTPS_PROXY: "http://b:2",
    https_proxy: "https://u:p%40%@c:3",
  };
  expect(proxyOf("http://x.test", variables)).toEqual({ origin: "http://a:1", headers: {} });
  expect(proxyOf("https://x.test", variables)).toEqual({
    origin: "https://c:3",
    headers: { "Proxy-Authorization": `Basic ${btoa("u:p@%")}` },
  });
  expect(proxyOf("https://x.test", { HTTP_PROXY: "a:1" })).toBeUndefined();
});

test.each([
  ...["localhost:9000", "a.localhost", "127.0.0.2", "[::1]:9000", "[::ffff:127.0.0.1]"].map(
    (host) => [host, "", true],
  ),
  ["x.test", "", false],
  ["x.test", "a, *", true],
  ["s3.x.test", "a.test X.test", true],
  ["x.test", ".x.test", true],
  ["s3.x.test", "*.x.test", true],
  ["ax.test", "x.test", false],
  ["x.test", "x.test:80", true],
  ["x.test:81", "x.test:80", false],
  ["10.1.2.3", "10.0.0.0/8", true],
  ["11.1.2.3", "10.0.0.0/8,2.3,11.1.2.3/99", false],
  ["[fd00::1]:81", "[fd00::1]:81", true],
  ["[fd00::1]", "fd00::/8", true],
])("%s with NO_PROXY=%j is direct: %s", (host, NO_PROXY, isDirect) => {
  expect(proxyOf(`http://${host}`, { HTTP_PROXY: "p:1", NO_PROXY }) === undefined).toBe(isDirect);
});

test.each(["socks5://u:hunter2@p:1", "http://u:12/hunter2@p:1", "http://u:hunter2@"])(
  "%s is refused without being quoted",
  (HTTP_PROXY) => {
    expect(() => proxyOf("http://x.test", { HTTP_PROXY })).toThrow(/^HTTP_PROXY (?!.*hunter2)/);
  },
);
