/** The Source that receives and counts the Uploaders' status Records. */
import type { Socket } from "node:net";
import { join } from "node:path";
import { z } from "zod";
import { codecFor } from "../../formats/payload.js";
import type { Source, SourceBatch, SourceContext } from "../../plugins/api/source.js";
import { forwardSourceConfig } from "../../plugins/sources/forward/config.js";
import { ForwardServer, type Port } from "../../plugins/sources/forward/server.js";
import { type FolderListener, listenIn } from "../../protocols/local/folder-socket.js";
import { FILE_OUTCOMES } from "../../record/files.js";
import type { RawRecord } from "../../record/record.js";
import { type Disk, replaceDurably } from "../../storage/disk.js";
import { UPLOADS_FOLDER } from "../../storage/intents/queue.js";
import {
  COUNTS_FILE,
  countsSchema,
  NO_FILES,
  type StoredCounts,
  withOutcome,
} from "../../storage/intents/status.js";
import { Mutex } from "../../support/mutex.js";
import { STATUS_SOCKET } from "./plan.js";

/** Each status is a hop of its own, so a status that is repeated after a kill is recognised. */
const HOPS_MAX = 512;

const outcomeSchema = z.object({
  kind: z.literal("file_status"),
  outcome: z.enum(FILE_OUTCOMES),
  cause: z.string().optional(),
  size: z.number().optional(),
});

function socketPort(dir: string, accept: (socket: Socket) => void): Port {
  let listener: FolderListener | undefined;
  return {
    async open(): Promise<void> {
      listener = await listenIn(dir, STATUS_SOCKET, accept);
    },
    // The server itself refuses late connections.
    stopAccepting: () => undefined,
    close: async () => listener?.close(),
  };
}

function withRecord(counts: StoredCounts, { channel, payload }: RawRecord): StoredCounts {
  const { data } = outcomeSchema.safeParse(codecFor(channel).decode(payload));
  return data ? withOutcome(counts, data) : counts;
}

/** The counts are positions, in one commit with the Records. A copy lets any process read them. */
export function createStatusSource(dataDir: string, disk: Disk, context: SourceContext): Source {
  const path = join(dataDir, UPLOADS_FOLDER, COUNTS_FILE);
  const copying = new Mutex();
  let counts = countsSchema.safeParse(context.positions().counts).data ?? NO_FILES;
  let committed = counts;
  let copied = NO_FILES;
  let server: ForwardServer | undefined;
  const copy = (): Promise<void> =>
    copying.runExclusive(async () => {
      if (copied === committed) return;
      copied = committed;
      // The next status, or the next start, writes the copy again.
      await replaceDurably(disk, path, JSON.stringify(copied)).catch(() => undefined);
    });
  const close = async (): Promise<void> => {
    await copy();
    await server?.close();
    server = undefined;
  };
  const counted = (batch: SourceBatch): SourceBatch => {
    const after = (batch.records as readonly RawRecord[]).reduce(withRecord, counts);
    counts = after;
    const acknowledge = (): void => {
      committed = after;
      // The copy comes first, so that an intent leaves the queue only once `status` shows its
      // outcome.
      void copy().then(() => batch.acknowledge?.());
    };
    return { ...batch, positions: { ...batch.positions, counts: after }, acknowledge };
  };
  return {
    async open(): Promise<void> {
      await copy();
      server = new ForwardServer(forwardSourceConfig.parse({}), context, {
        port: (accept) => socketPort(dataDir, accept),
        hopsMax: HOPS_MAX,
      });
      await server.open();
    },
    async *read(signal): AsyncGenerator<SourceBatch> {
      for await (const batch of (server as ForwardServer).batches(signal)) yield counted(batch);
    },
    disconnect: close,
    close,
  };
}
