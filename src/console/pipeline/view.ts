import type { Runtime } from "../../actors/runtime.js";
import type { Config } from "../../config/model.js";
import { FILE_OUTCOMES, type FilesStatus } from "../../record/files.js";
import type { SourceStatus, Status } from "../../record/ledger.js";
import { millisOf } from "../../record/record.js";
import type { Mask } from "../../support/redact.js";
import type { Loss, Pipeline, PipelineNode } from "../api.js";
import { Rate } from "../rate.js";
import { BacklogAges } from "./backlog-age.js";
import { edgesOf, SHIPPER_NODE } from "./edges.js";
import { lossesOf } from "./losses.js";
import { nodesOf } from "./nodes.js";

export interface PipelineDeps {
  readonly dataDir: string;
  /** A data folder alone has none. */
  readonly config?: Config;
  /** Whether the console is inside the engine. */
  readonly isLive: boolean;
  readonly runtime: Runtime;
  readonly mask: Mask;
  status(): Promise<Status>;
}

/** The keys of the Ledger that hold a client's own words. */
const FREE_TEXT: ReadonlySet<string> = new Set(["last_error", "warnings", "blocked", "errors"]);

function masked(status: Status, mask: Mask): Status {
  const copy = (value: unknown, isFree: boolean): unknown => {
    if (typeof value === "string") return isFree ? mask(value) : value;
    if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
    const entries = Object.entries(value).map(([key, item]) => {
      // A fleet's origins are most of the Ledger, and hold only counts.
      const isCounts = key === "origins" && typeof (value as SourceStatus).received === "number";
      return [key, isCounts ? item : copy(item, isFree || FREE_TEXT.has(key))];
    });
    return Object.fromEntries(entries);
  };
  return copy(status, false) as Status;
}

function reasonOf({ role, name, state, health, backlog }: PipelineNode): string | undefined {
  if (role !== "destination" || backlog === 0) return undefined;
  if (state === "removed") return `${name} is no longer configured, and its backlog stays`;
  if (health === "down") return `${name} cannot deliver, so its backlog grows`;
  if (health === "slow" && state === "connecting") return `${name} has no answer from its server`;
  return health === "slow" ? `${name} delivers more slowly than Records come` : undefined;
}

/** A full log is the effect of the Destination with the largest backlog, so that comes first. */
function backpressureOf(nodes: readonly PipelineNode[]): Pipeline["backpressure"] {
  const behind = nodes
    .toSorted((a, b) => b.backlog - a.backlog)
    .flatMap((node) => {
      const reason = reasonOf(node);
      return reason ? [{ node: node.id, reason }] : [];
    });
  const fault = nodes.find(({ id }) => id === SHIPPER_NODE)?.error;
  const reason = `the Sources wait: ${fault}`;
  return fault ? [...behind, { node: SHIPPER_NODE, reason }] : behind;
}

function uploadsOf(files: FilesStatus): Pipeline["uploads"] {
  const outcomes = FILE_OUTCOMES.map((outcome) => [outcome, files[outcome]] as const);
  const errors = new Map(Object.entries(files.errors));
  return {
    counts: { queued: files.queued, ...Object.fromEntries(outcomes), corrupt: files.corrupt },
    uploader_running: files.uploader_running,
    active: files.active.map(({ destination, local_path, remote_path, size, sent }) => ({
      id: remote_path,
      destination,
      path: local_path,
      bytes: size,
      sent_bytes: sent,
      state: sent < size ? "uploading" : "verifying",
      error: errors.get(destination) ?? null,
    })),
  };
}

/** Turns the Ledger, read again and again, into a graph with rates. */
export class PipelineView {
  readonly #deps: PipelineDeps;
  readonly #ages: BacklogAges;
  readonly #rates = new Map<string, Rate>();

  constructor(deps: PipelineDeps) {
    this.#deps = deps;
    this.#ages = new BacklogAges(deps.dataDir, deps.runtime);
  }

  async read(): Promise<Pipeline> {
    const { config, isLive, runtime, mask } = this.#deps;
    const status = masked(await this.#deps.status(), mask);
    const nowMs = runtime.clock.monotonicMs();
    const rateOf = (name: string, count: number): number | null => {
      const rate = this.#rates.get(name) ?? new Rate();
      this.#rates.set(name, rate);
      return status.running ? rate.sample(nowMs, count) : null;
    };
    const agesMs = await this.#ages.of(status);
    const counted = nodesOf({ status, config, isLive, rateOf, agesMs });
    const nodes = counted.map(({ logRate: _, ...node }) => node);
    const losses = lossesOf(status).map(({ role, node, ...loss }): Loss => {
      const collector = config?.collectors.find(({ id }) => id === node && role === "source");
      return { node: `${collector?.role ?? role}:${node}`, ...loss };
    });
    return {
      now_ms: millisOf(runtime.clock.wallNs()),
      nodes,
      edges: edgesOf(counted, config),
      backpressure: backpressureOf(nodes),
      losses,
      ledger: status,
      uploads: status.files ? uploadsOf(status.files) : null,
    };
  }
}
