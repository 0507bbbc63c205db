import type { IncomingMessage } from "node:http";
import { ListObjectsV2Command, S3Client } from "@aws-sdk/client-s3";
import { NodeHttpHandler } from "@smithy/node-http-handler";
import type { Clock } from "../../support/clock.js";
import { withIdleTimeout } from "../../support/deadline.js";
import type { Logger } from "../../support/logger.js";
import { proxyAgent, proxyFor } from "../http/proxy.js";
import { S3Fault } from "./fault.js";

interface BucketSettings {
  readonly bucket: string;
  readonly endpoint?: string;
  readonly region?: string;
  readonly force_path_style?: boolean;
  readonly access_key_id?: string;
  readonly secret_access_key?: string;
  /** Milliseconds. */
  readonly timeout: number;
}

export interface Request {
  readonly client: S3Client;
  /** For `client.send`. */
  readonly options: { readonly abortSignal: AbortSignal };
  /** Starts the timeout afresh. */
  progressed(): void;
}

/** From this size, the server is asked before the body is sent. It is nginx's default limit. */
const ASK_FIRST_BYTES: number = 1024 * 1024;

/** The SDK is pinned, so its notice that later releases drop Node 20 does not concern a user. */
function withoutVersionNotice(create: () => S3Client): S3Client {
  const name = "AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED";
  const before = process.env[name];
  process.env[name] = "true";
  try {
    return create();
  } finally {
    if (before === undefined) delete process.env[name];
    else process.env[name] = before;
  }
}

const NO_TIMEOUTS = { connectionTimeout: 0, socketTimeout: 0 };

/** Chooses the proxy for each request, since only the SDK knows the hosts of S3 and of STS. */
class RequestHandler extends NodeHttpHandler {
  readonly #timeoutMs: number;
  /** By the server's protocol. */
  readonly #proxied = new Map<string, NodeHttpHandler>();

  constructor(timeoutMs: number) {
    super(NO_TIMEOUTS);
    this.#timeoutMs = timeoutMs;
  }

  override async handle(
    ...args: Parameters<NodeHttpHandler["handle"]>
  ): ReturnType<NodeHttpHandler["handle"]> {
    const [{ protocol, hostname, port, headers }] = args;
    const proxied = this.#proxiedFor(new URL(`${protocol}//${hostname}:${port ?? ""}`));
    // With an agent of ours the SDK does not wait for `100 Continue`, and some proxies fail on it.
    if (proxied) delete headers.Expect;
    const result = await (proxied ? proxied.handle(...args) : super.handle(...args));
    if (result.response.statusCode === 412) {
      // MinIO can close the connection after this answer without saying so.
      const body: IncomingMessage = result.response.body;
      const { socket } = body;
      body.once("end", () => socket.destroy());
    }
    return result;
  }

  override destroy(): void {
    super.destroy();
    for (const handler of this.#proxied.values()) handler.destroy();
  }

  #proxiedFor(url: URL): NodeHttpHandler | undefined {
    const proxy = proxyFor(url);
    if (!proxy) return undefined;
    if (!this.#proxied.has(url.protocol)) {
      const agent = proxyAgent(proxy, url, this.#timeoutMs);
      const options = { ...NO_TIMEOUTS, httpAgent: agent, httpsAgent: agent };
      this.#proxied.set(url.protocol, new NodeHttpHandler(options));
    }
    return this.#proxied.get(url.protocol);
  }
}

function createClient(settings: BucketSettings, log: Logger): S3Client {
  const { endpoint, access_key_id: accessKeyId, secret_access_key: secretAccessKey } = settings;
  const ignore = (): void => {};
  // The SDK's other levels carry whole requests. With no logger at all, the SDK warns on the
  // console.
  const warn = (message: unknown): void => log.debug({}, `AWS SDK: ${message}`);
  return new S3Client({
    endpoint,
    region: settings.region ?? (process.env.AWS_REGION || "us-east-1"),
    forcePathStyle: settings.force_path_style ?? endpoint !== undefined,
    credentials: accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey } : undefined,
    maxAttempts: 1,
    // The mode `auto`, which the environment can set, would ask the EC2 metadata service.
    defaultsMode: "standard",
    requestHandler: new RequestHandler(settings.timeout),
    // Some compatible stores refuse the default CRC32. All of them check Content-MD5.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
    expectContinueHeader: ASK_FIRST_BYTES,
    logger: { debug: ignore, info: ignore, warn, error: ignore },
  });
}

/**
 * One bucket. It never retries, and each of its calls fails with an `S3Fault`. Keep it across
 * outages: it holds the credentials that it has fetched, and how far the server's clock is off.
 */
export class Bucket {
  readonly #settings: BucketSettings;
  readonly #clock: Clock;
  readonly #log: Logger;
  #client: S3Client | undefined;

  constructor(settings: BucketSettings, { clock, log }: { clock: Clock; log: Logger }) {
    this.#settings = settings;
    this.#clock = clock;
    this.#log = log;
  }

  get name(): string {
    return this.#settings.bucket;
  }

  /** Runs one command of the SDK under the timeout and the signal. */
  async request<Result>(
    signal: AbortSignal,
    send: (request: Request) => Promise<Result>,
  ): Promise<Result> {
    this.#client ??= withoutVersionNotice(() => createClient(this.#settings, this.#log));
    const client = this.#client;
    const failed = new AbortController();
    const options = { abortSignal: failed.signal };
    const timeout = { clock: this.#clock, timeoutMs: this.#settings.timeout };
    try {
      return await withIdleTimeout(timeout, signal, (progressed) =>
        send({ client, options, progressed }),
      );
    } catch (error) {
      failed.abort();
      throw new S3Fault(error, this.#settings);
    }
  }

  /** Finds a fault of the set-up before anything is uploaded. A key that may only write passes. */
  async probe(prefix: string, signal: AbortSignal): Promise<void> {
    // Unlike the answer to HeadBucket, this one has a body that names the cause.
    const list = { Bucket: this.#settings.bucket, Prefix: prefix, MaxKeys: 1 };
    try {
      await this.request(signal, ({ client, options }) =>
        client.send(new ListObjectsV2Command(list), options),
      );
    } catch (error) {
      if (!(error as S3Fault).isForbidden) throw error;
    }
  }

  /** Closes the sockets. The next request opens new ones. */
  disconnect(): void {
    this.#client?.destroy();
  }
}
