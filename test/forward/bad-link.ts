/** A relay that is as bad as a mobile link. The benchmarks use it too. */
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";

const TICK_MS = 10;

/** Each can be changed while the link runs. */
export interface Badness {
  /** Towards the server. What waits for its turn is lost at a reset, as in a modem. */
  bytesPerSecond?: number;
  /** Each connection is reset when it has carried this much towards the server, or is this old. */
  resetAfterBytes?: number;
  resetAfterMs?: number;
  /** Connections are refused. */
  isDown?: boolean;
}

export interface BadLink extends Badness {
  readonly address: string;
  connections: number;
  /** The bytes that it has carried each way, and the writes of both ends. */
  up: number;
  down: number;
  writes: number;
  /** Called with each chunk that it carries to the server. */
  onUp?(chunk: Buffer): void;
  reset(): void;
  close(): void;
}

export async function openBadLink(targetPort: number, badness: Badness = {}): Promise<BadLink> {
  const resets = new Set<() => void>();
  const relay = (client: Socket): void => {
    if (link.isDown) return void client.resetAndDestroy();
    link.connections++;
    const server = connect({ port: targetPort, host: "127.0.0.1", noDelay: true });
    const queue: Buffer[] = [];
    let [carried, credit, creditedMs] = [0, 0, performance.now()];
    const openedMs = creditedMs;
    const reset = (): void => {
      if (!resets.delete(reset)) return;
      clearInterval(timer);
      if (!client.destroyed) client.resetAndDestroy();
      server.end();
    };
    const pass = (): void => {
      const { bytesPerSecond: rate, resetAfterBytes = Infinity, resetAfterMs = Infinity } = link;
      const nowMs = performance.now();
      const earned = rate === undefined ? Infinity : credit + (rate * (nowMs - creditedMs)) / 1000;
      credit = Math.min(earned, rate === undefined ? 2 ** 30 : rate / 10);
      creditedMs = nowMs;
      while (queue[0] && credit >= 1 && carried < resetAfterBytes) {
        const chunk = queue[0].subarray(0, Math.min(credit, resetAfterBytes - carried));
        if (chunk.length === queue[0].length) queue.shift();
        else queue[0] = queue[0].subarray(chunk.length);
        [carried, credit, link.up] = [
          carried + chunk.length,
          credit - chunk.length,
          link.up + chunk.length,
        ];
        link.onUp?.(chunk);
        server.write(chunk);
      }
      if (carried >= resetAfterBytes || nowMs - openedMs >= resetAfterMs) reset();
    };
    const timer = setInterval(pass, TICK_MS);
    resets.add(reset);
    client.on("data", (chunk) => {
      link.writes++;
      queue.push(chunk);
      pass();
    });
    server.on("data", (chunk) => {
      link.writes++;
      link.down += chunk.length;
      client.write(chunk);
    });
    client.on("error", reset).on("close", reset);
    server.on("error", reset).on("close", () => client.end());
  };
  const listener = createServer({ noDelay: true }, relay).listen(0, "127.0.0.1");
  await once(listener, "listening");
  const link: BadLink = {
    ...badness,
    ...{ connections: 0, up: 0, down: 0, writes: 0 },
    address: `127.0.0.1:${(listener.address() as { port: number }).port}`,
    reset(): void {
      for (const reset of [...resets]) reset();
    },
    close(): void {
      listener.close();
      link.reset();
    },
  };
  return link;
}
