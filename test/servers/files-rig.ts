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

/**
 * Stands before the server, and notes each request. `before` may wait, give a status to answer with,
 * or "cut". `after` runs between the server's answer and ours, and may change its headers.
 */
export async function s3Relay() {
  const pass = async (incoming, outgoing) => {
    const url = new URL(incoming.url, endpoint);
    const part = Number(url.searchParams.get("partNumber")) || undefined;
    const key = decodeURIComponent(url.pathname.split("/").slice(2).join("/"));
    const seen = { method: incoming.method, key, part, uploadId: url.searchParams.get("uploadId") };
    const verdict = await relay.before(seen);
    if (verdict === "cut") return incoming.socket.destroy();
    if (typeof verdict === "number") {
      const body = `<Error><Code>${verdict === 403 ? "AccessDenied" : "InternalError"}</Code></Error>`;
      return incoming.resume().on("end", () => outgoing.writeHead(verdict).end(body));
    }
    const onward = request(url, {
      method: incoming.method,
      headers: incoming.headers,
      agent: false,
    });
    onward.on("error", () => outgoing.destroy());
    onward.on("response", async (answer) => {
      relay.passed.push(seen);
      await relay.after(seen, answer.headers);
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
