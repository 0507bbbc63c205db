import { expect, onTestFinished, test } from "vitest";
import {
  answerControl,
  answerLink,
  askEngine,
  askOver,
  override,
} from "../../src/actors/requests.js";
import { serveControl } from "../../src/protocols/local/control.js";
import { scratch } from "../support/files.js";

const CAPTURED = [{ id: "a", start: 2n ** 62n }];
const CAPTURED_TEXT = '[{"id":"a","start":4611686018427387904}]';
const toBridge = (request) => ({ command: "bridge", request });

/** Version 1 of the control socket, which a released engine and a released CLI speak. */
const CONTROL_FORMS = [
  ["status", {}, { command: "status" }],
  ["survey", {}, { command: "survey" }],
  ["forget", { destination: "old" }, { command: "forget", destination: "old" }],
  ["retry", { ids: ["1"] }, { command: "retry", ids: ["1"] }],
  ["ready", {}, toBridge({ ask: "ready" })],
  ["console", {}, toBridge({ ask: "console" })],
  ["lifecycle", { command: "pause" }, toBridge({ ask: "lifecycle", command: "pause" })],
  [
    "capture",
    { id: "box" },
    toBridge({ ask: "service", name: "capture", request: { id: "box", json: true } }),
    CAPTURED,
    CAPTURED_TEXT,
  ],
];

function answerers(result) {
  const asked = [];
  const ask = async (name, args) => {
    asked.push([name, args]);
    return result;
  };
  return { asked, shipper: ask, bridge: ask, link: ask };
}

test.each(CONTROL_FORMS)("keeps the released form of %s", async (name, args, form, ...results) => {
  const [result = "done", encoded = result] = results;
  const dir = scratch();
  const engine = answerers(result);
  const crossed = [];
  const handle = async (message) => {
    crossed.push(message, await answerControl(engine, message));
    return crossed[1];
  };
  onTestFinished(await serveControl(dir, handle));
  expect(await askEngine(dir, name, args)).toEqual({ result });
  expect(crossed).toEqual([form, encoded]);
  expect(engine.asked).toEqual([[name, args]]);
});

test.each([
  ["flush", {}, { method: "hurry" }],
  ["status", {}, { method: "status" }],
  ["positionsOf", { source: "s" }, { method: "positionsOf", source: "s" }],
  ["sources", { committed: {} }, { ask: "sources", committed: {} }],
])("keeps the released form of %s on the link", async (name, args, form) => {
  const peer = answerers("done");
  const call = (message) => {
    expect(message).toEqual(form);
    return answerLink(peer, message);
  };
  expect(await askOver({ call }, name, args)).toBe("done");
  expect(peer.asked).toEqual([[name, args]]);
});

test("lets the group ask only what changes nothing", async () => {
  const engine = answerers("done");
  for (const [, , form] of CONTROL_FORMS) {
    await answerControl(engine, form, "read only").catch((error) => {
      expect(error.message).toBe("read only");
    });
  }
  expect(engine.asked.map(([name]) => name)).toEqual(["status", "survey", "ready"]);
});

test.each([
  [null, "does not know"],
  [{ command: "constructor" }, "does not know"],
  [{ command: "holdLog", source: "s", mark: {} }, "does not know"],
  [{ command: "ready" }, "does not know"],
  [toBridge({ ask: "forget", destination: "old" }), "does not know"],
  [toBridge({ ask: "service", name: "other" }), "does not know"],
  [{ command: "forget" }, "cannot forget: destination"],
])("refuses %j on the control socket", async (message, refusal) => {
  const engine = answerers("done");
  await expect(answerControl(engine, message)).rejects.toThrow(refusal);
  expect(engine.asked).toEqual([]);
});

test("passes on the requests that it does not override", async () => {
  const ask = override(async (name) => name, { status: () => "own" });
  expect([await ask("status", {}), await ask("survey", {})]).toEqual(["own", "survey"]);
});
