/** A robot's token, which is a pre-shared key of TLS 1.3. That needs no certificate, and no clock. */
import { constants, createHash, randomBytes } from "node:crypto";
import type { ConnectionOptions, TLSSocket } from "node:tls";

const KEY_BYTES = 32;

const TOKEN = /^dc1_([\w-]{43})$/;

export interface TokenKey {
  /** Names the key in the handshake, which anyone on the path can read. */
  readonly id: string;
  readonly key: Buffer;
}

function keyOf(key: Buffer): TokenKey {
  return { id: createHash("sha256").update(key).digest("hex").slice(0, 20), key };
}

export function newToken(): TokenKey & { readonly token: string } {
  const key = randomBytes(KEY_BYTES);
  return { ...keyOf(key), token: `dc1_${key.toString("base64url")}` };
}

/** Undefined for text that is no token. */
export function parseToken(token: string): TokenKey | undefined {
  const [, key] = TOKEN.exec(token.trim()) ?? [];
  return key === undefined ? undefined : keyOf(Buffer.from(key, "base64url"));
}

export function tokenClientOptions({ id, key }: TokenKey): ConnectionOptions {
  return {
    minVersion: "TLSv1.3",
    // OpenSSL ties a key that is given this way to SHA-256.
    ciphers: "TLS_AES_128_GCM_SHA256",
    // Each reset costs a handshake, so it lists one curve and one signature, which is never used,
    // and leaves out two extensions that only TLS 1.2 has.
    ecdhCurve: "X25519",
    sigalgs: "ecdsa_secp256r1_sha256",
    secureOptions: constants.SSL_OP_NO_TICKET | constants.SSL_OP_NO_ENCRYPT_THEN_MAC,
    pskCallback: () => ({ identity: id, psk: key }),
  };
}

/**
 * Whether the handshake was made with the pre-shared key. Either end can pass a key over and use a
 * certificate, and OpenSSL reports one that was used as a resumed session.
 */
export function usedToken(socket: TLSSocket): boolean {
  return socket.getProtocol() === "TLSv1.3" && socket.isSessionReused();
}
