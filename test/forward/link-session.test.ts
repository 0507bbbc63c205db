/** Two sessions on a simulated link, in simulated time. */
import { randomBytes } from "node:crypto";
import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { LinkSession } from "../../src/protocols/forward/link-session.js";
import { Splitter } from "../../src/protocols/forward/splitter.js";
import { Throttle } from "../../src/support/throttle.js";

const clock = {
  monotonicMs: () => Date.now(),
  setTimeout: (callback, ms) => setTimeout(callback, ms),
  clearTimeout: (timer) => clearTimeout(timer),
};

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** The server answers each call with nothing, and `taken` has the requests with their times. */
function pair({ bytesPerSecond = 8000, delayMs = 100, tickMs = 20, throttle } = {}) {
  const net = { bytesPerSecond, taken: [], sent: 0, connections: 0 };
  const called = ({ stream, request, answer }) =>
    answer(void net.taken.push({ stream, request, atMs: Date.now() }));
  const robot = new LinkSession({ side: "robot", clock, compresses: true, throttle, called });
  const server = new LinkSession({ side: "server", clock, recordsBytesMax: 2 ** 26, called });
  let timer;
  const connect = () => {
    const connection = ++net.connections;
    const later = (work) => setTimeout(() => connection === net.connections && work(), delayMs);
    const [splitters, queue] = [new Map([robot, server].map((end) => [end, new Splitter()])), []];
    const arrive = (end, bytes) => {
      const splitter = splitters.get(end);
      splitter.push(Buffer.from(bytes));
      for (let packet = splitter.next(2 ** 16); packet; packet = splitter.next(2 ** 16)) {
        if (connection === net.connections) end.receive(packet);
      }
    };
    clearInterval(timer);
    timer = setInterval(() => {
      for (let credit = (net.bytesPerSecond * tickMs) / 1000; credit > 0 && queue.length > 0; ) {
        const bytes = queue[0].subarray(0, credit);
        if (bytes.length === queue[0].length) queue.shift();
        else queue[0] = queue[0].subarray(bytes.length);
        credit -= bytes.length;
        later(() => arrive(server, bytes));
      }
    }, tickMs);
    const wire = {
      heartbeatMs: 7500,
      timeoutMs: 30_000,
      drop: connect,
      broken: expect.unreachable,
    };
    const up = (bytes) => {
      net.sent += bytes.length;
      queue.push(bytes);
    };
    const [robotHas, serverHas] = [robot.received, server.received];
    robot.attach({ ...wire, send: up }, serverHas);
    server.attach({ ...wire, send: (bytes) => later(() => arrive(robot, bytes)) }, robotHas);
  };
  connect();
  return Object.assign(net, { robot, server, reset: connect });
}

const pass = (seconds) => vi.advanceTimersByTimeAsync(seconds * 1000);

async function secondsOfAlert(net) {
  const beganMs = Date.now();
  void net.robot.call("alerts", "stuck");
  while (net.taken.at(-1)?.request !== "stuck") await pass(0.1);
  return (net.taken.pop().atMs - beganMs) / 1000;
}

test.each([
  [8000, 300],
  [1_000_000, 40],
])("a link of %d bytes a second is kept full, and an Alert still passes", async (rate, delayMs) => {
  const net = pair({ bytesPerSecond: rate, delayMs });
  void net.robot.call("records", randomBytes(20 * rate));
  await pass(10);
  expect(await secondsOfAlert(net)).toBeLessThan(2.5);
  await pass(11);
  expect(net.taken).toHaveLength(1);
  expect(net.connections).toBe(1);
});

test("on 64 kbit/s with a reset every 6 s, four fifths of what is written is new", async () => {
  const net = pair();
  void net.robot.call("records", randomBytes(400_000));
  for (; net.taken.length === 0 && net.connections < 12; net.reset()) await pass(6);
  expect(net.taken).toHaveLength(1);
  expect(400_000 / net.sent).toBeGreaterThan(0.8);
});

test("when a fast link becomes slow, what is in flight is given up for a new connection", async () => {
  const net = pair({ bytesPerSecond: 1_000_000, delayMs: 20 });
  void net.robot.call("records", randomBytes(8_000_000));
  await pass(4);
  net.bytesPerSecond = 8000;
  expect(await secondsOfAlert(net)).toBeLessThan(8);
  await pass(20);
  expect(await secondsOfAlert(net)).toBeLessThan(2.5);
  expect(net.connections).toBe(2);
});

test.each([
  ["is sent as it is on a cable", 0, 0.8, 1.1],
  ["is compressed on a fast mobile network", 10, 0, 0.7],
])("a backlog %s", async (_, delayMs, min, max) => {
  const net = pair({ bytesPerSecond: 100_000_000, delayMs, tickMs: 1 });
  const bytes = Buffer.from(randomBytes(3_000_000).toString("hex"));
  void net.robot.call("records", bytes);
  while (net.taken.length === 0) await pass(0.1);
  expect(bytes.equals(net.taken[0].request)).toBe(true);
  expect(net.sent / bytes.length).toSatisfy((share) => share > min && share < max);
});

test("files yield to Records, and both keep to max_rate", async () => {
  const net = pair({ bytesPerSecond: 1_000_000, throttle: new Throttle(clock, 10_000) });
  void net.robot.call("files", randomBytes(50_000));
  await pass(1);
  void net.robot.call("records", randomBytes(50_000));
  await pass(8);
  expect(net.taken.map(({ stream }) => stream)).toEqual(["records"]);
  expect(net.sent).toBeLessThan(93_000);
  await pass(2);
  expect(net.taken).toHaveLength(2);
});

test("every call arrives once, whole and in its stream's order, whenever the link is reset", async () => {
  const stream = fc.constantFrom("control", "alerts", "records", "files");
  const step = fc.tuple(stream, fc.nat(6000), fc.nat(3), fc.nat(400), fc.boolean());
  const property = fc.asyncProperty(fc.array(step, { maxLength: 25 }), async (steps) => {
    const net = pair({ bytesPerSecond: 20_000, delayMs: 30 });
    const calls = [];
    for (const [name, size, entropy, waitMs, resets] of steps) {
      const text = Buffer.alloc(size, randomBytes(20 ** entropy)).toString("hex");
      calls.push({ name, text, answered: net.robot.call(name, text) });
      await pass(waitMs / 1000);
      if (resets) net.reset();
    }
    while (net.taken.length < calls.length) await pass(1);
    await pass(1);
    await Promise.all(calls.map(({ answered }) => answered));
    const byStream = (a, b) => a[0].localeCompare(b[0]);
    expect(net.taken.map(({ stream, request }) => [stream, request]).sort(byStream)).toEqual(
      calls.map(({ name, text }) => [name, text]).sort(byStream),
    );
    vi.clearAllTimers();
  });
  await fc.assert(property, { numRuns: 25 });
});
