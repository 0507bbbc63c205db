/** Finds a configuration's secrets, and takes them out of what the inspector and the console show. */
import { unescape as percentDecoded } from "node:querystring";
import { withoutPasswords } from "./outage-log.js";

/** Gives the text with every secret hidden. */
export type Mask = (text: string) => string;

export const HIDDEN = "***";

/** A key whose value, or all below it, is a secret. */
export const SECRET_KEY =
  /pass(word|wd|phrase)|secret|token|credential|authorization|^headers$|(api|access|shared|private)_?key/i;

/** The part of a value that is a secret: all of it under such a key, and else a URL's password. */
export function secretOf(value: string, keys: readonly unknown[]): string | undefined {
  const isSecret = SECRET_KEY.test(String(keys.at(-1))) || keys.at(-2) === "headers";
  return isSecret ? value : /^[a-z][\w+.-]*:\/\/[^:/]*:(.*)@/is.exec(value)?.[1];
}

/** The last `@` ends the login, since people leave one in a password unescaped. */
const URL_PARTS = /^[a-z][\w+.-]*:\/\/(?:([^:/]*)(?::(.*))?@)?[^/?]*([^?]*)\??(.*)$/is;

/** A webhook's address is its secret. A part this long is no ordinary name. */
const URL_SECRET_LENGTH = 16;

/** A shorter one is hidden only as a whole word, or it would riddle every message. */
const WORD_LENGTH_MAX = 5;

function secretsInUrl(text: string): string[] {
  const [, user, password, path = "", query = ""] = URL_PARTS.exec(text.trim()) ?? [];
  const pairs = [...new URLSearchParams(query)];
  const named = pairs.flatMap(([key, value]) => (SECRET_KEY.test(key) ? value : []));
  const parts = [...path.split("/"), ...pairs.map(([, value]) => value)];
  const long = parts.filter((part) => part.length >= URL_SECRET_LENGTH);
  if (user === undefined) return [...named, ...long];
  const login = percentDecoded(`${user}:${password ?? ""}`);
  return [password ?? user, Buffer.from(login).toString("base64"), ...named, ...long];
}

export function isPlain(value: unknown): value is object {
  if (typeof value !== "object" || value === null) return false;
  return (
    Array.isArray(value) || (Object.getPrototypeOf(value) ?? Object.prototype) === Object.prototype
  );
}

function secretsIn(value: unknown, isSecret: boolean, seen: Set<object>): string[] {
  if (typeof value === "string" || typeof value === "number") {
    const text = String(value).trim();
    return isSecret ? [text, text.replace(/^(Bearer|Basic|Token) +/i, "")] : secretsInUrl(text);
  }
  // A program's configuration also has its plugins, with their schemas and clients.
  if (!isPlain(value) || seen.has(value)) return [];
  seen.add(value);
  return Object.entries(value).flatMap(([key, item]) =>
    secretsIn(item, isSecret || SECRET_KEY.test(key), seen),
  );
}

function patternOf(secret: string): string {
  const escaped = secret.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return secret.length > WORD_LENGTH_MAX ? escaped : `(?<![\\w.])${escaped}(?!\\w)`;
}

/** `settings` is a configuration as it was given, or any part of one. */
export function maskOf(settings: unknown): Mask {
  const spellings = secretsIn(settings, false, new Set()).flatMap((secret) => [
    secret,
    percentDecoded(secret),
    new URLSearchParams({ "": secret }).toString().slice(1),
    JSON.stringify(secret).slice(1, -1),
  ]);
  const secrets = [...new Set(spellings)].filter(Boolean).sort((a, b) => b.length - a.length);
  if (secrets.length === 0) return withoutPasswords;
  const pattern = new RegExp(secrets.map(patternOf).join("|"), "g");
  return (text) => withoutPasswords(text.replace(pattern, HIDDEN));
}
