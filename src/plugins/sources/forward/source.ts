import type { SecureContextOptions } from "node:tls";
import type { z } from "zod";
import {
  defineSource,
  type Source,
  type SourceContext,
  type SourceDefinition,
} from "../../api/source.js";
import { readTlsFiles } from "../../api/tls.js";
import { type ForwardSourceConfig, forwardSourceConfig } from "./config.js";
import { ForwardServer } from "./server.js";
import { TokenGate } from "./token-gate.js";

function create(config: ForwardSourceConfig, context: SourceContext): Source {
  let tls: SecureContextOptions | undefined;
  let server: ForwardServer | undefined;
  let tokens: TokenGate | undefined;
  const close = async (): Promise<void> => {
    await server?.close();
    tokens?.close();
    server = undefined;
  };
  return {
    async configure(): Promise<void> {
      tls = config.tls && (await readTlsFiles(config.tls, context));
    },
    async open(): Promise<void> {
      if (config.tokens && context.ingest) {
        const { TokenStore } = await import("../../../storage/tokens.js");
        tokens = new TokenGate(new TokenStore(context.ingest.dataDir), context);
      }
      server = new ForwardServer(config, context, { tls, tokens });
      return server.open();
    },
    read: (signal) => (server as ForwardServer).batches(signal),
    live: false,
    unreported: () => ({ faults: server?.refusals.unreported }),
    // This runs after the last commit, so every acknowledgement has been written by then.
    disconnect: close,
    close,
  };
}

export const forwardSource: SourceDefinition<
  "forward",
  ForwardSourceConfig,
  z.input<typeof forwardSourceConfig>
> = defineSource({
  kind: "forward",
  description: "A Fluent Forward server, which acknowledges after fsync.",
  config: forwardSourceConfig,
  create,
});
