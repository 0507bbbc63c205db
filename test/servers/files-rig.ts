import { createHash } from "node:crypto";
import { createServer, request } from "node:http";
import { serve } from "./delivery-rig.js";
import { endpoint, newBucket, withClient } from "./s3-rig.js";

export const digest = (bytes) => createHash("sha256").update(bytes).digest("hex");

/** A bucket on the real server, and what it holds. */
export async function filesBucket(options) {
  const { config, create } = await newBucket(options);
  const { batch, ...keys } = config;
  const Bucket = keys.bucket;
  const call = (name, input) => withClient((s3) => s3[name]({ Bucket, ...input }));
  /** By key: the digest of each object. */
  const contents = () =>
    withClient(async (s3) => {
      const found = {};
      for (const { Key } of (await s3.listObjectsV2({ Bucket })).Contents ?? []) {
        found[Key] = digest(
          await (await s3.getObject({ Bucket, Key })).Body.transformToByteArray(),
        );
      }
      return found;
    });
  return { keys, create, call, contents };
}

/** The signature covers each header, so one that is taken out needs a new one. */
function signedAgain(method, url, { authorization, ...headers }) {
  return withClient(async (s3) => {
    const signer = await s3.config.signer();
    const query = Object.fromEntries(url.searchParams);
    return (await signer.sign({ method, path: url.pathname, query, headers })).headers;
  });
}

/**
 * Stands before the server, and notes each request. `before` may wait, give a status to answer with,
 * or "cut", and may change the request's headers. `after` runs between the server's answer and ours,
 * and may change its headers, answer by itself, or give "cut".
 */
export async function s3Relay() {
  const pass = async (incoming, outgoing) => {
    const url = new URL(incoming.url, endpoint);
    const part = Number(url.searchParams.get("partNumber")) || undefined;
    const key = decodeURIComponent(url.pathname.split("/").slice(2).join("/"));
    const seen = { method: incoming.method, key, part, uploadId: url.searchParams.get("uploadId") };
    const condition = incoming.headers["if-none-match"];
    const verdict = await relay.before(seen, incoming.headers);
    if (verdict === "cut") return incoming.socket.destroy();
    if (typeof verdict === "number") {
      const body = `<Error><Code>${verdict === 403 ? "AccessDenied" : "InternalError"}</Code></Error>`;
      return incoming.resume().on("end", () => outgoing.writeHead(verdict).end(body));
    }
    const { method, headers } = incoming;
    const isAltered = headers["if-none-match"] !== condition;
    const sent = isAltered ? await signedAgain(method, url, headers) : headers;
    const onward = request(url, { method, headers: sent, agent: false });
    onward.on("error", () => outgoing.destroy());
    onward.on("response", async (answer) => {
      relay.passed.push(seen);
      if ((await relay.after(seen, answer.headers, outgoing)) === "cut") return outgoing.destroy();
      if (outgoing.headersSent) return answer.resume();
      answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers));
    });
    incoming.on("error", () => onward.destroy()).pipe(onward);
  };
  const served = await serve(createServer(pass));
  const relay = {
    ...{ ...served, endpoint: `http://${served.address}`, passed: [] },
    ...{ before() {}, after() {} },
    puts: () => relay.passed.filter(({ method }) => method === "PUT"),
  };
  return relay;
}
