/**
 * What every RosTransport must do. It runs inside a test host, as `transport-contract.ts ENDPOINT`,
 * and prints a line of JSON for each case.
 */
import { deepEqual, equal, rejects } from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { encoderFor } from "../../src/formats/cdr/encoder.js";
import { openDefinitions } from "../../src/formats/msg/definitions.js";
import { codecFor } from "../../src/formats/payload.js";
import { openTransport } from "../../src/protocols/ros/open-transport.js";
import { callTrigger, serveTrigger } from "../../src/protocols/ros/services.js";
import { USUAL_QOS } from "../../src/record/qos.js";
import { matchesTopic } from "../../src/record/record.js";
import { lateJoin, PublisherTable, sequenceGaps } from "../../src/streams/samples.js";

const schema = openDefinitions([]).schemaFor("std_msgs/msg/String");
const encode = (data) => encoderFor(schema)({ data });
const typed = (name) => ({ name, type: schema.name, typeHash: schema.typeHash });

// Without a message, `assert` parses this file at each failure, which takes seconds.
const holds = (condition) => equal(condition, true);

async function eventually(check) {
  for (let tries = 0; ; tries++) {
    try {
      return check();
    } catch (error) {
      if (tries === 1500) throw error;
    }
    await delay(20);
  }
}

async function subscribe(transport, selector) {
  const takes = (name) => matchesTopic(selector.name, name) && !selector.exclude?.includes(name);
  const subscription = transport.subscribe({
    ...{ selectors: [selector], expected: [], topicOf: (given) => given },
    selectorFor: (name) => (takes(name) ? selector : undefined),
    hasExclusions: () => selector.exclude !== undefined,
  });
  const samples = [];
  const options = {
    limits: { items: 999, bytes: 1e9 },
    followsGap: () => false,
    isRepeat: () => false,
  };
  const publishers = new PublisherTable([], () => {});
  subscription.samples
    .pipe(lateJoin(subscription, options), sequenceGaps(publishers))
    .subscribe(({ sample }) => {
      const { data } = codecFor({ encoding: "cdr", schema }).decode(sample.payload);
      if (!sample.isDuplicate) samples.push({ ...sample, data });
    });
  await subscription.start();
  return samples;
}

async function advertise(transport, name, qos = {}) {
  const publication = transport.advertise(typed(name), { ...USUAL_QOS, ...qos });
  await eventually(() =>
    holds(transport.graph().some((one) => one.name === name && one.kind === "subscription")),
  );
  await transport.flush();
  return publication;
}

const CASES = {
  async "the graph shows a publisher with its node, type and QoS, until it is closed"(a, b) {
    const qos = { ...USUAL_QOS, reliability: "best_effort", depth: 5 };
    const publication = a.advertise(typed("/x/y"), qos);
    const seen = () =>
      b.graph().map(({ kind, node, name, type, typeHash, qos }) => ({
        kind,
        node,
        name,
        type,
        typeHash,
        qos,
      }));
    await eventually(() =>
      deepEqual(seen(), [{ kind: "publisher", node: "/ns/a", ...typed("/x/y"), qos }]),
    );
    deepEqual(a.graph(), []);
    publication.close();
    await eventually(() => deepEqual(seen(), []));
  },

  async "samples of any size come whole and in order, with their numbers and times"(a, b) {
    const samples = await subscribe(b, { name: "/t" });
    const publication = await advertise(a, "/t", { history: "keep_all" });
    const texts = [0, 1, 2, 3, 1400, 70_000, 2_000_000, 5].map((length) => "x".repeat(length));
    for (const text of texts) await publication.publish(encode(text));
    await eventually(() => equal(samples.length, texts.length));
    for (const [index, { data, stamp, typedTopic, time, cached }] of samples.entries()) {
      holds(data === texts[index] && stamp.sequence === index + 1 && !cached);
      deepEqual(typedTopic, typed("/t"));
      holds(time - stamp.sourceTime > -5_000_000n && time - stamp.sourceTime < 30_000_000_000n);
    }
  },

  async "a late subscriber gets the last samples of a latched topic, with their QoS"(a, b) {
    const publication = a.advertise(typed("/map"), {
      ...USUAL_QOS,
      durability: "transient_local",
      depth: 2,
    });
    for (const text of ["a", "b", "c"]) await publication.publish(encode(text));
    await a.flush();
    const samples = await subscribe(b, { name: "/map" });
    await eventually(() =>
      deepEqual(
        samples.map(({ data, cached, qos }) => [data, cached, qos.depth]),
        [
          ["b", true, 2],
          ["c", true, 2],
        ],
      ),
    );
  },

  async "a glob takes a topic that appears later, and not one that it excludes"(a, b) {
    const samples = await subscribe(b, { name: "/r/**", exclude: ["/r/no"] });
    const excluded = a.advertise(typed("/r/no"), USUAL_QOS);
    const wanted = await advertise(a, "/r/not");
    await excluded.publish(encode("no"));
    await wanted.publish(encode("yes"));
    await eventually(() =>
      deepEqual(
        samples.map(({ data }) => data),
        ["yes"],
      ),
    );
  },

  async "each call gets its own answer, and one that nobody serves fails"(a, b) {
    let calls = 0;
    const stop = serveTrigger(a, "/do", () => ({ success: true, message: `call ${++calls}` }));
    await eventually(() =>
      holds(
        b.graph().some(({ kind, type }) => kind === "server" && type === "std_srvs/srv/Trigger"),
      ),
    );
    const answers = await Promise.all([1, 2, 3].map(() => callTrigger(b, "/do", 20_000)));
    deepEqual(answers.map(({ message }) => message).sort(), ["call 1", "call 2", "call 3"]);
    stop();
    await eventually(() => deepEqual(b.graph(), []));
    await rejects(callTrigger(b, "/do", 200), /nothing serves \/do/);
  },

  async "after close, the node is gone and no method throws"(a, b) {
    const publication = a.advertise(typed("/t"), USUAL_QOS);
    await eventually(() => equal(b.graph().length, 1));
    await a.close();
    await eventually(() => deepEqual(b.graph(), []));
    await Promise.all([
      publication.publish(encode("")),
      a.flush(),
      a.discover(),
      a.problems(),
      a.close(),
    ]);
    holds(a.ended.aborted);
  },
};

await Promise.all(
  Object.entries(CASES).map(async ([name, run], domain) => {
    const both = await Promise.all(
      ["/ns/a", "/b"].map((node) => openTransport(process.argv[2], { node, domain })),
    );
    const failure = await run(...both).catch((error) => error.stack);
    await Promise.all(both.map((transport) => transport.close()));
    console.log(JSON.stringify({ name, failure }));
  }),
);
