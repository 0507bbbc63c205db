import { getEventListeners } from "node:events";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { systemClock } from "../../src/support/clock.js";
import {
  cancelOnAbort,
  Deadline,
  withIdleTimeout,
  withTimeout,
} from "../../src/support/deadline.js";
import { LogLimiter } from "../../src/support/log-limiter.js";
import { Mutex } from "../../src/support/mutex.js";
import { OutageLog } from "../../src/support/outage-log.js";
import { maskOf, redact } from "../../src/support/redact.js";
import { retry } from "../../src/support/retry.js";

const clock = { ...systemClock, monotonicMs: () => Date.now() };
const never = () => new Promise(() => {});
const { signal } = new AbortController();

beforeEach(() => void vi.useFakeTimers({ now: 0 }));
afterEach(() => {
  const timers = vi.getTimerCount();
  vi.useRealTimers();
  expect(timers).toBe(0);
  expect(getEventListeners(signal, "abort")).toEqual([]);
});

describe("a deadline", () => {
  test("gives the result in time, and otherwise undefined and an aborted signal", async () => {
    expect(await withTimeout(clock, 100, () => 7, signal)).toBe(7);
    const work = vi.fn(never);
    const waiting = withTimeout(clock, 100, work, signal);
    vi.advanceTimersByTime(99);
    expect(work.mock.calls[0][0].aborted).toBe(false);
    vi.advanceTimersByTime(1);
    expect(await waiting).toBeUndefined();
    expect(work.mock.calls[0][0].aborted).toBe(true);
  });

  test("aborts with its parent's reason, also when the parent has aborted before", () => {
    const parent = new AbortController();
    const early = new Deadline(clock, 100, parent.signal);
    parent.abort("stop");
    const late = new Deadline(clock, 100, parent.signal);
    early.restart();
    expect([early.signal.reason, late.signal.reason]).toEqual(["stop", "stop"]);
  });

  test("on idle time starts again at each sign of progress", async () => {
    const call = vi.fn(never);
    const failure = withIdleTimeout({ clock, timeoutMs: 1000 }, signal, call).catch((error) => [
      Date.now(),
      error.message,
    ]);
    await vi.advanceTimersByTimeAsync(900);
    call.mock.calls[0][0]();
    await vi.runAllTimersAsync();
    expect(await failure).toEqual([1900, "no answer within 1 s"]);
  });

  test("cancels work that takes no signal only while the work runs", async () => {
    const cancel = vi.fn();
    await cancelOnAbort(signal, cancel, Promise.resolve());
    await cancelOnAbort(AbortSignal.abort("stop"), cancel, Promise.resolve());
    expect(cancel.mock.calls).toEqual([["stop"]]);
  });
});

describe("retry", () => {
  async function attemptTimes(options, onAttempt = () => {}) {
    const times = [];
    const call = () => {
      times.push(Date.now());
      onAttempt();
      throw new Error("down");
    };
    const failure = retry(call, { clock, signal, ...options }).catch((error) => error.message);
    await vi.runAllTimersAsync();
    expect(await failure).toBe("down");
    return times;
  }

  test("doubles its wait up to the maximum, until a failure is final", async () => {
    const backoff = { min_backoff: 10, max_backoff: 40 };
    const beforeRetry = vi.fn();
    const isFinal = (_, failures) => failures === 5;
    expect(await attemptTimes({ backoff, isFinal, beforeRetry })).toEqual([0, 10, 30, 70, 110]);
    expect(beforeRetry).toHaveBeenCalledTimes(4);
  });

  test.each([
    [false, [0]],
    [true, [0, 0]],
  ])("ends at an abort, with attemptAfterAbort %s", async (attemptAfterAbort, times) => {
    const stop = new AbortController();
    const options = { signal: stop.signal, attemptAfterAbort };
    expect(await attemptTimes(options, () => stop.abort())).toEqual(times);
  });

  test("logs an outage once, and then its end", async () => {
    const lines = [];
    const write = (_, message) => lines.push(message);
    const outage = new OutageLog({ warn: write, info: write }, clock, "write");
    const call = () => (Date.now() < 1000 ? Promise.reject(new Error("down")) : "done");
    const result = retry(call, { clock, signal, outage });
    await vi.runAllTimersAsync();
    expect(await result).toBe("done");
    expect(lines).toEqual(["cannot write: down", "can write again"]);
  });
});

test("a mutex runs tasks in order, also after one has failed", async () => {
  const mutex = new Mutex();
  const slowFailure = () => new Promise((_, reject) => setTimeout(reject, 50, "failed"));
  const results = Promise.allSettled([
    mutex.runExclusive(slowFailure),
    mutex.runExclusive(async () => Date.now()),
  ]);
  await vi.runAllTimersAsync();
  expect(await results).toMatchObject([{ reason: "failed" }, { value: 50 }]);
});

describe("the log limiter", () => {
  test("logs each kind once a minute, without passwords", () => {
    const lines = [];
    const limiter = new LogLimiter({ warn: (_, message) => lines.push(message) }, clock);
    limiter.warn({ cause: "a" }, "http://user:secret@host");
    vi.advanceTimersByTime(59_999);
    limiter.warn({ cause: "a" }, "too early");
    limiter.warn({ cause: "b" }, "another kind");
    vi.advanceTimersByTime(1);
    limiter.warn({ cause: "a" }, "again");
    limiter.warn({ cause: "b" }, "too early");
    expect(lines).toEqual(["http://user:***@host", "another kind", "again"]);
  });

  test("bounds the lines of a kind, and the number of kinds", () => {
    const limiter = new LogLimiter({}, clock, { periodMs: 10, linesPerPeriod: 2, kindsMax: 2 });
    const allowed = (kinds) => [...kinds].filter((kind) => limiter.allows(kind)).join("");
    expect(allowed("aaabcb")).toBe("aabb");
    vi.advanceTimersByTime(10);
    expect(allowed("cab")).toBe("ca");
  });
});

describe("the redactor", () => {
  test("hides a secret whole, in each spelling that a server may echo", () => {
    const secrets = ["a b", 'a b"c', undefined, ""];
    expect(redact('a b"c, a b\\"c, a+b%22c, a b', secrets)).toBe("***, ***, ***, ***");
  });

  test("finds a configuration's secrets, and hides a short one only as a word", () => {
    const mask = maskOf({ password: "pass", url: "https://host/hook?token=abcdefgh" });
    expect(mask("pass passed abcdefgh at host")).toBe("*** passed *** at host");
  });
});
