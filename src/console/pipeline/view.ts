import type { Runtime } from "../../actors/runtime.js";
import type { Config } from "../../config/model.js";
import { FILE_OUTCOMES, type FilesStatus } from "../../record/files.js";
import type { SourceStatus, Status } from "../../record/ledger.js";
import { millisOf } from "../../record/record.js";
import type { Mask } from "../../support/redact.js";
import type { Loss, Pipeline, PipelineNode } from "../api.js";
import { Rate } from "../rate.js";
import { BacklogAges } from "./backlog-age.js";
import { readPlaces } from "./dead-letters.js";
import { edgesOf, SHIPPER_NODE, UPLOADER_NODE } from "./edges.js";
import { FileBacklogs, NO_FILES_QUEUED } from "./file-backlogs.js";
import { fileLossesOf, lossesOf } from "./losses.js";
import { NO_ANSWER, nodesOf } from "./nodes.js";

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

function reasonOf(node: PipelineNode, { destinations }: Status): string | undefined {
  const { id, role, name, state, health, backlog } = node;
  if (backlog === 0) return undefined;
  if (id === UPLOADER_NODE && health === "down") return `${node.error}, so no File is sent`;
  if (role !== "destination") return undefined;
  if (state === "removed") return `${name} is no longer configured, and its backlog stays`;
  if (state === NO_ANSWER) {
    return `${name} has had no answer from its server for ${destinations[name]?.unanswered_s} s`;
  }
  if (health === "down") return `${name} cannot deliver, so its backlog grows`;
  if (health === "slow" && state === "connecting") return `${name} is still connecting`;
  return health === "slow" ? `${name} delivers more slowly than Records come` : undefined;
}

/** A full log is the effect of the Destination with the largest backlog, so that comes first. */
function backpressureOf(nodes: readonly PipelineNode[], status: Status): Pipeline["backpressure"] {
  const behind = nodes
    .toSorted((a, b) => b.backlog - a.backlog)
    .flatMap((node) => {
      const reason = reasonOf(node, status);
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
  readonly #files: FileBacklogs;
  readonly #rates = new Map<string, Rate>();

  constructor(deps: PipelineDeps) {
    this.#deps = deps;
    this.#ages = new BacklogAges(deps.dataDir, deps.runtime);
    this.#files = new FileBacklogs(deps.dataDir, deps.runtime);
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
    const parked = await this.#parked(status);
    const fileQueue = status.files?.queued ? await this.#files.get() : NO_FILES_QUEUED;
    const counted = nodesOf({ status, config, isLive, rateOf, agesMs, parked, fileQueue });
    const nodes = counted.map(({ logRate: _, ...node }) => node);
    const losses = lossesOf(status).map(({ role, node, ...loss }): Loss => {
      const collector = config?.collectors.find(({ id }) => id === node && role === "source");
      return { node: `${collector?.role ?? role}:${node}`, ...loss };
    });
    return {
      now_ms: millisOf(runtime.clock.wallNs()),
      nodes,
      edges: edgesOf(counted, config),
      backpressure: backpressureOf(nodes, status),
      losses: [...losses, ...(status.files ? fileLossesOf(status.files) : [])],
      ledger: status,
      uploads: status.files ? uploadsOf(status.files) : null,
    };
  }

  async #parked({ dead_letters }: Status): Promise<Map<string, number>> {
    const { dataDir, runtime } = this.#deps;
    // The list of dead letters says why they cannot be read, and the graph goes on without them.
    const places = dead_letters.kept > 0 ? await readPlaces(dataDir, runtime).catch(() => []) : [];
    return new Map(places.map(({ role, from, count }) => [`${role}:${from}`, count]));
  }
}
