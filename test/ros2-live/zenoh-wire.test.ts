import { once } from "node:events";
import { createServer } from "node:net";
import fc from "fast-check";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { BatchDecoder, NetworkDecoder, Reader } from "../../src/protocols/zenoh/decode.js";
import { openSession } from "../../src/protocols/zenoh/open-session.js";

const bytesOf = (hex) => Buffer.from(hex.replaceAll(" ", ""), "hex");

/** The events of some batches, as `[name, ...arguments]`. */
function decode(...batches) {
  const seen = [];
  const events = {};
  for (const name of ["request", "reply", "replyError", "final", "token"]) {
    events[name] = (...values) => seen.push([name, ...values]);
  }
  events.sample = ({ key, payload, size }) => seen.push(["sample", key, payload.toString(), size]);
  const network = new NetworkDecoder(events, 100);
  const decoder = new BatchDecoder((reader, cut) => network.decode(reader, cut), 100);
  for (const batch of batches)
    decoder.decode(new Reader(Buffer.isBuffer(batch) ? batch : bytesOf(batch)));
  return seen;
}

/** A Push of "hi" on the key "k", whole and in two parts. */
const [HEAD, TAIL] = ["7d 00 01 6b 01", "02 68 69"];
const PUSH = HEAD + TAIL;
const HI = ["sample", "k", "hi", 2];

describe("the decoder of batches", () => {
  it("passes over keep-alives, OAM, interests and optional extensions that it does not know", () => {
    const frame = `a5 00 4e 02 ffff  5f 01 01 00  79 04 79 00 01 6b  19 04  ${PUSH}`;
    expect(decode(`04  20 01 05  ${frame}  04  25 01 ${PUSH}`)).toEqual([HI, HI]);
  });

  it("expands key ids, and names a token that is taken back by id or by key", () => {
    const declared = "25 00  1e 20 07 00 02 612f  1e 66 01 07 01 62  1e 66 02 07 01 63";
    expect(decode(declared, "25 01  1e 07 01  1e 87 09 5f 03 03 07 63")).toEqual([
      ["token", "a/b", true],
      ["token", "a/c", true],
      ["token", "a/b", false],
      ["token", "a/c", false],
    ]);
  });

  it("joins the fragments of each priority apart, across the wrap of their numbers", () => {
    const batches = [
      `e6 ffffff7f 02 ${HEAD}`,
      `e6 09 b1 01 02 ${HEAD}`,
      `26 00 ${TAIL}`,
      `a6 0a 31 01 ${TAIL}`,
    ];
    expect(decode(...batches)).toEqual([HI, HI]);
  });

  it.each([
    ["that the router gives up", ["e6 02 03", `26 03 ${TAIL}`]],
    ["with a fragment missing", [`66 03 ${HEAD}`, `26 04 ${TAIL}`]],
    ["that another one cuts short", []],
  ])("discards a message %s, and reads the next", (_, rest) => {
    expect(decode(`e6 01 02 ${HEAD}`, ...rest, `e6 05 02 ${HEAD}`, `26 06 ${TAIL}`)).toEqual([HI]);
  });

  it.each([
    ["25 00 7d 00 01 6b 01 ffffffffffffffff7f", "past the end"],
    ["25 00 1d 09 01 00", "never declared"],
    ["25 00 7d 00 01 6b 81 12 00", "mandatory extension"],
    ["25 00 1e 09 00", "unknown declaration"],
    ["09", "unexpected transport message"],
    ["23 06", "we read too slowly"],
  ])("refuses %s", (batch, cause) => {
    expect(() => decode(batch)).toThrow(cause);
  });

  it("either reads a damaged batch or says that it is malformed", () => {
    const sound = bytesOf(
      `a5 00 31 05 ${PUSH} 1e 66 01 00 01 62 fc 05 00 01 6b 34 01 e3 01 01 61 43 02 00 01 7b 05 00 01 6b 04 01 00`,
    );
    const damage = fc.array(fc.tuple(fc.nat(sound.length - 1), fc.nat(255)), {
      minLength: 1,
      maxLength: 4,
    });
    expect(decode(sound)).toHaveLength(4);
    const survives = (changes) => {
      const batch = Buffer.from(sound);
      for (const [at, byte] of changes) batch[at] = byte;
      try {
        decode(batch);
      } catch (error) {
        expect(error.message).toMatch(/^malformed|closed the session/);
      }
    };
    fc.assert(fc.property(damage, survives), { numRuns: 3000 });
  });
});

describe("a session with a faulty router", () => {
  const framed = (hex) => Buffer.concat([Buffer.from([bytesOf(hex).length, 0]), bytesOf(hex)]);
  const HANDSHAKE = [framed("21 09 00 01 00"), framed("62 0a 00")];

  /** Answers each write of the client with the next of `answers`. */
  async function scripted(answers) {
    const server = createServer((socket) => {
      socket.on("error", () => {}).on("data", () => socket.write(answers.shift() ?? ""));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    return `tcp/127.0.0.1:${server.address().port}`;
  }

  it("delivers what came before a malformed batch, then ends with the cause", async () => {
    const faulty = Buffer.concat([framed(`25 00 ${PUSH}`), framed("25 01 7d 00 7f")]);
    const session = await openSession(await scripted([...HANDSHAKE, faulty]));
    const payloads = [];
    session.subscribe("k", ({ payload }) => payloads.push(payload.toString()));
    await vi.waitFor(() => expect(session.ended.reason?.message).toContain("malformed"), 10_000);
    expect(payloads).toEqual(["hi"]);
  });

  it("joins the unmarked fragments of a router from before Zenoh 1.1", async () => {
    const fragments = Buffer.concat([framed(`66 00 ${HEAD}`), framed(`26 01 ${TAIL}`)]);
    const session = await openSession(await scripted([...HANDSHAKE, fragments]));
    onTestFinished(() => session.close());
    expect(
      await new Promise((resolve) => session.subscribe("k", ({ size }) => resolve(size))),
    ).toBe(2);
  });

  it.each([
    ["another version", framed("21 08 00 01 00"), "protocol version 8"],
    ["a refusal", framed("03 02"), "closed the session (invalid)"],
    ["a web server", Buffer.from("HTTP/1.1 400 Bad Request\r\n\r\n"), "has not answered"],
  ])("does not open on %s", async (_, answer, cause) => {
    await expect(openSession(await scripted([answer]), { silenceMs: 800 })).rejects.toThrow(cause);
  });
});
