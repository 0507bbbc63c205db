/** The requests that store an object, and that look at one. */
import { createHash } from "node:crypto";
import { pipeline, Readable, Transform } from "node:stream";
import {
  AbortMultipartUploadCommand,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  GetObjectCommand,
  HeadObjectCommand,
  ListPartsCommand,
  PutObjectCommand,
  UploadPartCommand,
} from "@aws-sdk/client-s3";
import type { Bucket, Request } from "./bucket.js";
import type { S3Fault } from "./fault.js";

/** Bytes whose hash is known, so that the server can refuse any others. */
export interface Span {
  readonly length: number;
  readonly md5: Buffer;
  pieces(signal: AbortSignal): AsyncIterable<Buffer> | Iterable<Buffer>;
}

/** Yield small pieces: each piece that is sent shows that a slow link is alive, and is `sent`. */
export function spanOf(body: readonly Buffer[], sent: (bytes: number) => void): Span {
  const hash = createHash("md5");
  for (const piece of body) hash.update(piece);
  function* pieces(): Generator<Buffer> {
    for (const piece of body) {
      sent(piece.length);
      yield piece;
    }
  }
  const length = body.reduce((bytes, piece) => bytes + piece.length, 0);
  return { length, md5: hash.digest(), pieces };
}

export interface StoredPart {
  readonly size: number;
  /** Without quotes, like every ETag in this file. */
  readonly etag: string;
}

/** What the server says of bytes that it has stored. */
export interface Stored {
  readonly etag: string;
  /** Set where the server's encryption makes the ETag something other than an MD5. */
  readonly isOpaque: boolean;
}

export interface StoredObject extends Stored {
  readonly size: number;
}

interface StoredOutput {
  readonly ETag?: string;
  readonly ServerSideEncryption?: string;
  readonly SSECustomerAlgorithm?: string;
}

interface PutOptions {
  readonly metadata?: Record<string, string>;
  /** Asks the server to refuse the write if the key has an object. */
  readonly ifAbsent?: boolean;
}

function bare(etag = ""): string {
  return etag.replaceAll('"', "");
}

function storedOf({ ETag, ServerSideEncryption, SSECustomerAlgorithm }: StoredOutput): Stored {
  const etag = bare(ETag);
  // Of SSE-S3, SSE-KMS, DSSE-KMS and SSE-C, only the first keeps the MD5, and only of a single PUT.
  const keepsMd5 = ServerSideEncryption === "AES256" && !etag.includes("-");
  const isEncrypted = (ServerSideEncryption ?? SSECustomerAlgorithm) !== undefined;
  return { etag, isOpaque: isEncrypted && !keepsMd5 };
}

interface Body {
  readonly Body: Readable;
  readonly ContentLength: number;
  readonly ContentMD5: string;
}

/** The SDK would wait for the rest of a body that has failed, so that failure ends the request. */
function sending<Result>(
  span: Span,
  { options, progressed }: Request,
  send: (body: Body) => Promise<Result>,
): Promise<Result> {
  async function* pieces(): AsyncGenerator<Buffer> {
    for await (const piece of span.pieces(options.abortSignal)) {
      progressed();
      yield piece;
    }
  }
  const Body = Readable.from(pieces(), { objectMode: false, highWaterMark: 1 });
  return new Promise<Result>((resolve, reject) => {
    Body.on("error", reject);
    const ContentMD5 = span.md5.toString("base64");
    send({ Body, ContentLength: span.length, ContentMD5 }).then(resolve, reject);
  }).finally(() => Body.destroy());
}

/** S3 can take minutes to join the parts, and sends white space meanwhile. */
function reportProgress(command: CompleteMultipartUploadCommand, progressed: () => void): void {
  command.middlewareStack.add(
    (next) => async (args) => {
      const result = await next(args);
      const response = result.response as { body: Readable };
      const watched = new Transform({
        transform(piece, _, done): void {
          progressed();
          done(null, piece);
        },
      });
      // An error destroys `watched` too, and the SDK gets it from there.
      response.body = pipeline(response.body, watched, () => undefined);
      return result;
    },
    { step: "deserialize", priority: "low" },
  );
}

/** One key of a bucket. Each call fails with an `S3Fault`. */
export class RemoteObject {
  readonly #bucket: Bucket;
  readonly #place: { readonly Bucket: string; readonly Key: string };
  readonly #signal: AbortSignal;

  constructor(bucket: Bucket, key: string, signal: AbortSignal) {
    this.#bucket = bucket;
    this.#place = { Bucket: bucket.name, Key: key };
    this.#signal = signal;
  }

  /** `hidden` where the key may only write, or the object needs an SSE-C key (HTTP 400). */
  async head(): Promise<StoredObject | "absent" | "hidden"> {
    const found = await this.#headOnce();
    // A wrong clock gets the same 403, and the SDK corrects its clock from that answer.
    return found === "hidden" ? this.#headOnce() : found;
  }

  async #headOnce(): Promise<StoredObject | "absent" | "hidden"> {
    try {
      const found = await this.#request(({ client, options }) =>
        client.send(new HeadObjectCommand(this.#place), options),
      );
      return { size: found.ContentLength ?? 0, ...storedOf(found) };
    } catch (error) {
      const { status } = error as S3Fault;
      if (status !== 404 && status !== 403 && status !== 400) throw error;
      return status === 404 ? "absent" : "hidden";
    }
  }

  read(take: (piece: Buffer) => Promise<void>): Promise<void> {
    return this.#request(async ({ client, options, progressed }) => {
      const { Body } = await client.send(new GetObjectCommand(this.#place), options);
      for await (const piece of Body as Readable) {
        await take(piece);
        progressed();
      }
    });
  }

  async put(span: Span, ContentType: string, options: PutOptions = {}): Promise<Stored> {
    const IfNoneMatch = options.ifAbsent ? "*" : undefined;
    const input = { ...this.#place, ContentType, Metadata: options.metadata, IfNoneMatch };
    const output = await this.#request((request) =>
      sending(span, request, (body) => {
        const command = new PutObjectCommand({ ...input, ...body });
        return request.client.send(command, request.options);
      }),
    );
    return storedOf(output);
  }

  /** Resolves to the id of a new multipart upload. */
  async begin(ContentType: string): Promise<string> {
    const { UploadId = "" } = await this.#request(({ client, options }) =>
      client.send(new CreateMultipartUploadCommand({ ...this.#place, ContentType }), options),
    );
    return UploadId;
  }

  /** By number. None where the key may not list them. */
  async parts(UploadId: string): Promise<Map<number, StoredPart>> {
    const parts = new Map<number, StoredPart>();
    let PartNumberMarker: string | undefined;
    try {
      for (let before = -1; parts.size > before; ) {
        before = parts.size;
        const command = new ListPartsCommand({ ...this.#place, UploadId, PartNumberMarker });
        const page = await this.#request(({ client, options }) => client.send(command, options));
        for (const { PartNumber = 0, Size = 0, ETag } of page.Parts ?? []) {
          parts.set(PartNumber, { size: Size, etag: bare(ETag) });
        }
        if (!page.IsTruncated) break;
        PartNumberMarker = page.NextPartNumberMarker;
      }
    } catch (error) {
      if (!(error as S3Fault).isForbidden) throw error;
    }
    return parts;
  }

  async putPart(UploadId: string, PartNumber: number, span: Span): Promise<Stored> {
    const output = await this.#request((request) =>
      sending(span, request, (body) => {
        const command = new UploadPartCommand({ ...this.#place, ...body, UploadId, PartNumber });
        return request.client.send(command, request.options);
      }),
    );
    return storedOf(output);
  }

  async complete(UploadId: string, etags: readonly string[], ifAbsent: boolean): Promise<Stored> {
    const Parts = etags.map((etag, index) => ({ PartNumber: index + 1, ETag: `"${etag}"` }));
    const IfNoneMatch = ifAbsent ? "*" : undefined;
    const input = { ...this.#place, UploadId, MultipartUpload: { Parts }, IfNoneMatch };
    const output = await this.#request(({ client, options, progressed }) => {
      const command = new CompleteMultipartUploadCommand(input);
      reportProgress(command, progressed);
      return client.send(command, options);
    });
    return storedOf(output);
  }

  /** Frees the parts of an upload that will not be finished, if the server can be reached. */
  async abandon(UploadId: string): Promise<void> {
    await this.#request(({ client, options }) =>
      client.send(new AbortMultipartUploadCommand({ ...this.#place, UploadId }), options),
    ).catch(() => undefined);
  }

  #request<Result>(send: (request: Request) => Promise<Result>): Promise<Result> {
    return this.#bucket.request(this.#signal, send);
  }
}
