import { expect, onTestFinished, test } from "vitest";
import { askControl, serveControl } from "../../src/protocols/local/control.js";
import { connectIn, listenIn } from "../../src/protocols/local/folder-socket.js";
import { RpcChannel } from "../../src/protocols/local/rpc.js";
import { scratch } from "../support/files.js";

test("a question that is given up while it connects is never asked", async () => {
  const [dir, asked, giveUp] = [scratch(), [], new AbortController()];
  onTestFinished(await serveControl(dir, async (request) => asked.push(request)));
  const answer = askControl(dir, { n: 1 }, giveUp.signal);
  giveUp.abort();
  expect(await answer).toBeUndefined();
  expect(await askControl(dir, { n: 2 })).toEqual({ result: 1 });
  expect(asked).toEqual([{ n: 2 }]);
});

test("a question that is given up while it waits for its answer has none", async () => {
  const [dir, giveUp] = [scratch(), new AbortController()];
  onTestFinished(await serveControl(dir, async () => giveUp.abort()));
  expect(await askControl(dir, {}, giveUp.signal)).toBeUndefined();
});

test("a result that cannot cross a link fails its call, and no other", async () => {
  const dir = scratch();
  const handle = async ({ n }) => n ?? (() => {});
  const listener = await listenIn(dir, "link.sock", (socket) => new RpcChannel(socket, handle));
  onTestFinished(() => listener.close());
  const link = new RpcChannel(await connectIn(dir, "link.sock"), handle);
  await expect(link.call({})).rejects.toThrow("could not be cloned");
  expect(await link.call({ n: 7 })).toBe(7);
});
