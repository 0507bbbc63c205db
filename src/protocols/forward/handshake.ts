/** HELO, PING and PONG: each side shows that it knows the key, without sending it. */
import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import { MsgpackCursor, packValue } from "../../formats/msgpack/index.js";
import { quoted } from "../../formats/payload-value.js";

/** The most that an unauthenticated client can make a server buffer. */
export const HANDSHAKE_BYTES_MAX = 4096;

/**
 * Not the host's name: a client must refuse a server with its own name, and both may run on one
 * host.
 */
const SERVER_NAME = "dc-engine";

interface Login {
  readonly username: string;
  readonly password: string;
}

/** Salts are random bytes even where they are sent as text, so nothing here is decoded. */
function digest(...parts: readonly (Uint8Array | string)[]): string {
  return parts.reduce((hash, part) => hash.update(part), createHash("sha512")).digest("hex");
}

function matches(given: Buffer, expected: string): boolean {
  return given.length === expected.length && timingSafeEqual(given, Buffer.from(expected));
}

function enterMessage(frame: Buffer, name: string, length: number): MsgpackCursor {
  const cursor = new MsgpackCursor(frame);
  const fits = cursor.kind === "array" && cursor.enter("array") === length;
  if (fits && (cursor.kind as string) === "bytes" && cursor.text() === name) return cursor;
  throw new Error(`the shared-key handshake needs a ${name}, and something else came`);
}

function bytesOrEmpty(cursor: MsgpackCursor): Buffer {
  if (cursor.kind === "bytes") return cursor.bytes();
  cursor.skip();
  return Buffer.alloc(0);
}

export class ServerHandshake {
  readonly #key: string;
  readonly #users: readonly Login[];
  readonly #nonce = randomBytes(16);
  readonly #userSalt = randomBytes(16);

  constructor(key: string, users: readonly Login[]) {
    this.#key = key;
    this.#users = users;
  }

  helo(): Uint8Array {
    const auth = this.#users.length > 0 ? this.#userSalt : "";
    return packValue(["HELO", { nonce: this.#nonce, auth, keepalive: true }]);
  }

  /** The PONG for a PING, with the client's host name and why it is refused, if it is. */
  answer(ping: Buffer): { pong: Uint8Array; hostname: string; refusal?: string } {
    const cursor = enterMessage(ping, "PING", 6);
    const next = (): Buffer => bytesOrEmpty(cursor);
    const [host, salt, proof, user, userProof] = [next(), next(), next(), next(), next()];
    const isUser = ({ username, password }: Login): boolean =>
      matches(userProof, digest(this.#userSalt, username, password)) && `${user}` === username;
    let refusal: string | undefined;
    if (!matches(proof, digest(salt, host, this.#nonce, this.#key))) {
      refusal = "the shared key does not match";
    } else if (this.#users.length > 0 && !this.#users.some(isUser)) {
      refusal = "the username or password does not match";
    } else if (`${host}` === SERVER_NAME)
      refusal = `the host name "${SERVER_NAME}" is the server's`;
    const own = refusal ? "" : digest(salt, SERVER_NAME, this.#nonce, this.#key);
    const pong = packValue(["PONG", !refusal, refusal ?? "", SERVER_NAME, own]);
    return { pong, hostname: `${host}`, refusal };
  }
}

export interface Credentials extends Partial<Login> {
  readonly key: string;
  readonly hostname: string;
}

export class ClientHandshake {
  readonly #credentials: Credentials;
  readonly #salt = randomBytes(16).toString("hex");
  #nonce: Uint8Array = new Uint8Array();

  constructor(credentials: Credentials) {
    this.#credentials = credentials;
  }

  ping(helo: Buffer): Uint8Array {
    const { key, hostname, username, password = "" } = this.#credentials;
    const cursor = enterMessage(helo, "HELO", 2);
    let auth: Uint8Array = new Uint8Array();
    for (let left = cursor.enter("map"); left > 0; left--) {
      const name = cursor.text();
      if (name === "nonce") this.#nonce = bytesOrEmpty(cursor);
      else if (name === "auth") auth = bytesOrEmpty(cursor);
      else cursor.skip();
    }
    if (auth.length > 0 && username === undefined) {
      throw new Error("the server asks for a login: set username and password");
    }
    const login = auth.length > 0 ? [username, digest(auth, `${username}`, password)] : ["", ""];
    const proof = digest(this.#salt, hostname, this.#nonce, key);
    return packValue(["PING", hostname, this.#salt, proof, ...login]);
  }

  /** Throws unless the server has accepted us, and knows the key too. */
  verify(pong: Buffer): void {
    const { key, hostname } = this.#credentials;
    const cursor = enterMessage(pong, "PONG", 5);
    const accepted = cursor.value() === true;
    const next = (): Buffer => bytesOrEmpty(cursor);
    const [reason, host, proof] = [next(), next(), next()];
    if (!accepted) throw new Error(`the server refused the handshake: ${quoted(`${reason}`)}`);
    // The server's proof would then be a copy of ours.
    if (`${host}` === hostname) throw new Error("the server bears our own name: set hostname");
    if (!matches(proof, digest(this.#salt, host, this.#nonce, key))) {
      throw new Error("the server does not know the shared key");
    }
  }
}
