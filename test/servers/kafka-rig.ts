import { randomUUID } from "node:crypto";
import kafkajs from "kafkajs";
import { expect, vi } from "vitest";
import { setting } from "./delivery-rig.js";

export const brokers = setting("DC_TEST_KAFKA_BROKERS");
export const saslBrokers = setting("DC_TEST_KAFKA_SASL_BROKERS");
export const [username, password] = ["USER", "PASSWORD"].map((name) =>
  setting(`DC_TEST_KAFKA_${name}`),
);

export const kafka = new kafkajs.Kafka({
  brokers: [brokers],
  logLevel: kafkajs.logLevel.NOTHING,
  connectionTimeout: 10_000,
  retry: { retries: 20, initialRetryTime: 50, maxRetryTime: 1000 },
});

export const unique = () => `t${randomUUID().slice(0, 8)}`;

export async function using(role, work) {
  await role.connect();
  try {
    return await work(role);
  } finally {
    await role.disconnect();
  }
}

export function newTopic({ topic = unique(), numPartitions = 1, limit = undefined } = {}) {
  const configEntries = limit ? [{ name: "max.message.bytes", value: String(limit) }] : [];
  return using(kafka.admin(), async (admin) => {
    const topics = [{ topic, numPartitions, configEntries }];
    await admin.createTopics({ topics, waitForLeaders: false });
    await vi.waitFor(() => admin.fetchTopicOffsets(topic), 20_000);
    return topic;
  });
}

export function setLimit(name, bytes) {
  const type = kafkajs.ConfigResourceTypes.TOPIC;
  const entry = { name: "max.message.bytes", value: String(bytes) };
  return using(kafka.admin(), async (admin) => {
    await admin.alterConfigs({ resources: [{ type, name, configEntries: [entry] }] });
    await vi.waitFor(async () => {
      const query = { resources: [{ type, name, configNames: [entry.name] }] };
      const { resources } = await admin.describeConfigs(query);
      expect(resources[0].configEntries[0].configValue).toBe(entry.value);
    }, 20_000);
  });
}

/** Every message, in the order of its partition. */
export async function messagesOf(topic) {
  const offsets = await using(kafka.admin(), (admin) => admin.fetchTopicOffsets(topic));
  const count = offsets.reduce((sum, { high }) => sum + Number(high), 0);
  return using(kafka.consumer({ groupId: unique(), maxWaitTimeInMs: 10 }), async (consumer) => {
    const messages = [];
    const eachMessage = async ({ partition, message: { key, value, headers } }) => {
      const texts = Object.entries(headers).map(([name, bytes]) => [name, String(bytes)]);
      const parts = { key: String(key), value: String(value), headers: Object.fromEntries(texts) };
      messages.push({ partition, ...parts });
    };
    await consumer.subscribe({ topic, fromBeginning: true });
    await consumer.run({ autoCommit: false, eachMessage });
    await vi.waitFor(() => expect(messages.length).toBeGreaterThanOrEqual(count), {
      timeout: 30_000,
      interval: 10,
    });
    return messages;
  });
}
