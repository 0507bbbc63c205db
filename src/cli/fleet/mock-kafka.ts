import type { Runtime } from "../../actors/runtime.js";
import type { KafkaKeys } from "../../fleet/file/translate.js";
import type { MockMessage } from "../../fleet/mock/mock-fleet.js";
import { Cluster } from "../../plugins/destinations/kafka/connection.js";
import { Producer, requestFrom } from "../../plugins/destinations/kafka/producer.js";
import { OutageLog } from "../../support/outage-log.js";
import { retry } from "../../support/retry.js";

const REQUEST_BYTES: number = 512 * 1024;

export interface MockOutlet {
  /** Resolves to false if the signal came before they were all taken. */
  send(messages: readonly MockMessage[]): Promise<boolean>;
  close(): Promise<void>;
}

/** Sends straight to Kafka, so the mock needs no data folder. An outage is waited out. */
export async function kafkaOutlet(
  kafka: KafkaKeys,
  { log, clock, resolvePath }: Runtime & { resolvePath(path: string): string },
  signal: AbortSignal,
): Promise<MockOutlet> {
  const { bootstrap: brokers, odom_topic: topic, partitions, timeout: timeoutMs } = kafka;
  const cluster = await Cluster.of({ ...kafka, brokers }, { id: "mock", log, clock, resolvePath });
  const outage = new OutageLog(log, clock, "send to Kafka");
  let producer: Producer | undefined;
  const close = async (): Promise<void> => {
    await producer?.client.close();
    producer = undefined;
  };
  type Work = (producer: Producer) => Promise<void>;
  const attempt = async (work: Work): Promise<boolean> => {
    try {
      signal.throwIfAborted();
      if (!producer) {
        producer = await Producer.connect(cluster, { compression: "none", timeoutMs }, signal);
        await producer.client.ensureTopic(topic, partitions, signal);
      }
      await work(producer);
      return true;
    } catch (error) {
      await close();
      if (signal.aborted) return false;
      throw error;
    }
  };
  const connected = (work: Work): Promise<boolean> =>
    retry(() => attempt(work), { outage, clock, signal });
  // The robots start once there is a broker, so that their readings are not late.
  await connected(async () => undefined);
  return {
    close,
    async send(messages): Promise<boolean> {
      const all = messages.map(({ robot: key, value }) => {
        return { topic, key, value, bytes: value.length + key.length };
      });
      for (let sent = 0; sent < all.length; ) {
        const request = requestFrom(all, sent, REQUEST_BYTES);
        // A request that is under way is seen through, so that the count is exact.
        const { signal: never } = new AbortController();
        if (!(await connected((one) => one.send(request, never)))) return false;
        sent += request.length;
      }
      return true;
    },
  };
}
