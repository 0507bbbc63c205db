/** The path of every Record from its Source to the log. `run` shows all of it. */
import {
  lastValueFrom,
  type MonoTypeOperatorFunction,
  map,
  type Observable,
  type Subject,
  tap,
} from "rxjs";
import type { Source, SourceBatch } from "../../plugins/api/source.js";
import { countsOf, plus, type SourceCounts, totalOf } from "../../record/ledger.js";
import type { JsonValue } from "../../record/record.js";
import {
  applyChanges,
  forEachStretch,
  isLogged,
  type ParkedRecord,
  type RoutedBatch,
  type RoutedRecord,
  weightOf,
} from "../../record/routed.js";
import { type Credit, inFlight, readWithCredits, waitFor } from "../../streams/backpressure.js";
import { dispose } from "../../support/disposable-bytes.js";
import { LogLimiter } from "../../support/log-limiter.js";
import type { LastPose } from "../link/last-pose.js";
import { type CheckedBatch, checkBatch, ValuePacker } from "./check.js";
import type { Intake } from "./intake.js";
import { type RoutedRecords, Router, type RouterDeps } from "./router.js";
import type { Appended, StageBatch, StageDeps, Stages } from "./stage.js";

/** A Source may be this many batches ahead of the disk: enough to read during an fsync. */
const WINDOW_BATCHES = 8;

/** What even an empty batch costs while it waits, so that credits bound those too. */
const BATCH_OVERHEAD_BYTES = 512;

const SMALL_RECORD_BYTES: number = 16 * 1024;

const REFUSED: Appended = { stored: Promise.resolve(false), resumed: Promise.resolve() };

export interface PipelineDeps extends StageDeps {
  readonly stages: Stages;
  /** Gives another object after each change by a reload. */
  routing(): RouterDeps;
  readonly intake?: Intake | undefined;
  /** Gets every Record as it comes in, for `engine.records()` and the console. */
  readonly observer: Subject<readonly RoutedRecord[]>;
  /** Like `observer`, for subscribers that keep no payload. */
  readonly meter?: Subject<readonly RoutedRecord[]> | undefined;
  lastPose(): LastPose | undefined;
}

/** Batches that are committed in order. */
export interface Stream {
  readonly name: string;
  readonly batches: AsyncIterable<SourceBatch>;
  /** How far the stream may be ahead of the disk. */
  readonly windowBytes: number;
  /** The Source can go on from its positions after a crash. */
  readonly resumes?: boolean;
  /** The Source cannot wait. */
  readonly live?: boolean;
}

type Losses = Pick<SourceBatch, "filtered" | "overflow" | "gaps" | "faults">;

interface Batch extends StageBatch, Pick<RoutedBatch, "parked" | "positions"> {
  readonly thinning: RoutedRecords["thinning"];
  /** Whether a subscriber may have kept a payload. */
  readonly isObserved: boolean;
  readonly credit: Credit;
  readonly callbacks: ((appended: Appended) => void)[];
}

export interface Committed {
  readonly batch: Batch;
  /** False when the Records were given up for lack of space. */
  readonly isStored: boolean;
}

/** The part of a batch that goes into the log, with the change to its Source's counts. */
function contentOf(
  all: readonly RoutedRecord[],
  parked: readonly ParkedRecord[],
  { filtered, overflow, gaps, faults }: Losses,
  thinning?: Batch["thinning"],
): Pick<RoutedBatch, "records" | "parked" | "counts" | "bytes"> {
  const records = all.filter(({ channel }) => isLogged(channel));
  let bytes = BATCH_OVERHEAD_BYTES;
  let unrouted = 0;
  for (const { channel } of all) if (!channel.claim && channel.routes.length === 0) unrouted++;
  for (const record of records) bytes += weightOf(record);
  for (const { record } of parked) bytes += weightOf(record);
  const thinned = thinning?.filtered ?? {};
  // Most batches have no losses, and each of these counts is added up several times on its way.
  const counts = {
    accepted: all.length - unrouted,
    filtered:
      unrouted > 0 || filtered
        ? plus(filtered ?? {}, { ...thinned, unrouted: unrouted - totalOf(thinned) })
        : undefined,
    dead: parked.length > 0 ? countsOf(parked.map((letter) => letter.cause)) : undefined,
    overflow,
    gaps,
    ...(faults && { faults }),
    ...(thinning && { thinned: thinning.thinned }),
  };
  return { records, parked, counts, bytes };
}

/**
 * What a live Record has past its first 16 KiB counts a sixteenth. Else one image would take the
 * Source's whole credit, and have an fsync to itself, while the small topics wait behind it.
 */
function discountOf(records: readonly RoutedRecord[]): number {
  let bytes = 0;
  for (const { payload } of records) bytes += Math.max(0, payload.length - SMALL_RECORD_BYTES);
  return bytes - (bytes >> 4);
}

/** A batch waits for the stage. If the stage refuses it, the stages before learn of that. */
function through(stages: Stages, name: keyof Stages): MonoTypeOperatorFunction<Batch> {
  return waitFor((batch) =>
    stages[name]?.beforeAppend(batch)?.catch((error) => {
      for (const callback of batch.callbacks) callback(REFUSED);
      throw error;
    }),
  );
}

/** One Source's pipeline. It outlives the Source's connections. */
export class BridgePipeline {
  readonly router: Router;
  readonly packer: ValuePacker;
  /** The Source's positions, with those of the batches that are not yet on disk. */
  positions = new Map<string, JsonValue>();
  readonly #source: string;
  readonly #deps: PipelineDeps;
  readonly #warnings: LogLimiter;
  /** Only the counts: V8 keeps what a Set has held until its next full collection. */
  readonly #uncommitted = new Set<RoutedBatch["counts"]>();
  #lastStored: Promise<boolean> | undefined;
  /** The `delivered` callbacks that wait, oldest first, and the Destinations that they wait for. */
  readonly #undelivered: (() => void)[] = [];
  readonly #awaitedKeys = new Set<string>();

  constructor(source: string, deps: PipelineDeps) {
    const { clock, random, log } = deps.runtime;
    this.router = new Router(source, random.epoch(), deps.routing);
    this.packer = new ValuePacker(clock);
    this.#source = source;
    this.#deps = deps;
    this.#warnings = new LogLimiter(log, clock);
  }

  /** One batch at a time is in the stages. Credits bound the batches that wait for their fsync. */
  run(stream: Stream): Observable<Committed> {
    const { stages, observer, meter, intake, lastPose } = this.#deps;
    const leave = (): void => intake?.leave(stream);
    const routed = readWithCredits(stream.batches, stream.windowBytes).pipe(
      waitFor(() => intake?.enter(stream)),
      map(({ item, credit }) => ({ ...checkBatch(item, this.packer), credit })),
      map((checked) => this.#route(checked, stream)),
      tap(({ records }) => {
        meter?.next(records);
        observer.next(records);
        lastPose()?.see(records);
      }),
    );
    return routed.pipe(
      through(stages, "measurements"),
      through(stages, "rules"),
      through(stages, "blackBox"),
      through(stages, "links"),
      through(stages, "uploads"),
      tap({ next: leave, finalize: leave }),
      inFlight((batch) => this.#append(batch, stream)),
      tap((committed) => this.#acknowledge(committed)),
    );
  }

  /**
   * Runs the pipeline on one connection of the Source. Resolves when every batch has its answer, so
   * two windows never add up. `onBatch` follows each batch that has been appended.
   */
  async runSource(source: Source, signal: AbortSignal, onBatch: () => void): Promise<void> {
    const { resumes = false, live = !resumes && source.unreported !== undefined } = source;
    const batches = this.#read(source, signal, onBatch);
    const windowBytes = WINDOW_BATCHES * this.#deps.batchBytes;
    try {
      const committed = this.run({ name: this.#source, batches, windowBytes, resumes, live });
      await lastValueFrom(committed, { defaultValue: undefined });
    } finally {
      // After a stage has failed, the Source's `read` must still end before its `disconnect`.
      await batches.return(undefined);
      await this.committed();
    }
  }

  /** The Source has given its last Record, or has failed for good. */
  async end(): Promise<void> {
    for (const stage of Object.values(this.#deps.stages)) await stage.afterLastBatch(this.#source);
  }

  /** Commits losses that no batch will carry. */
  async count(stream: string, losses: Losses): Promise<void> {
    const names = { source: this.#source, stream, repeatable: false };
    this.#lastStored = this.#deps.shipper.append({ ...contentOf([], [], losses), ...names });
    await this.committed();
  }

  /** Resolves when all that has been appended so far is on disk. */
  async committed(): Promise<void> {
    this.#deps.shipper.flush();
    await this.#lastStored;
  }

  /** The counts of the batches that wait for their commit. */
  uncommitted(): Partial<SourceCounts>[] {
    return [...this.#uncommitted];
  }

  async *#read(
    source: Source,
    signal: AbortSignal,
    onBatch: () => void,
  ): AsyncGenerator<SourceBatch> {
    const { shipper, deadline } = this.#deps;
    try {
      for await (const batch of source.read(signal)) {
        if (deadline.aborted) return;
        yield batch;
        onBatch();
        if (signal.aborted && source.resumes) return;
      }
      if (!signal.aborted) await this.end();
    } finally {
      shipper.flush();
    }
  }

  #route(checked: CheckedBatch & { credit: Credit }, { live = false }: Stream): Batch {
    const { given, positions, credit } = checked;
    const { records, parked, thinning } = this.router.routeBatch(checked);
    for (const { record, cause, reason } of parked) {
      if (cause !== "invalid") continue;
      this.#warnings.warn({ topic: record.channel.topic, cause }, `parked: ${reason}`);
    }
    const callbacks: Batch["callbacks"] = [];
    const afterAppend: Batch["afterAppend"] = (callback) => void callbacks.push(callback);
    const source = this.#source;
    return {
      source,
      given,
      live,
      records,
      parked,
      thinning,
      isObserved: this.#deps.observer.observed,
      positions,
      credit,
      callbacks,
      afterAppend,
    };
  }

  async #append(batch: Batch, { name, resumes }: Stream): Promise<Committed> {
    const { shipper } = this.#deps;
    const { source, given, positions, live, credit } = batch;
    const retained = given.acknowledge !== undefined;
    const repeatable = resumes || (retained && positions !== undefined);
    const content = { ...contentOf(batch.records, batch.parked, given, batch.thinning) };
    if (live) content.bytes -= discountOf(content.records);
    const routed = { ...content, source, stream: name, positions, repeatable, live, retained };
    const stored = shipper.append(routed);
    applyChanges(this.positions, positions);
    this.#lastStored = stored;
    this.#uncommitted.add(routed.counts);
    const appended = { stored, resumed: credit.charge(routed.bytes) };
    for (const callback of batch.callbacks) callback(appended);
    // Someone waits for this batch, so it gets the next fsync.
    if (retained || given.delivered) shipper.flush();
    const isStored = await stored;
    this.#uncommitted.delete(routed.counts);
    return { batch, isStored };
  }

  #acknowledge({ batch: { given, records, credit, isObserved }, isStored }: Committed): void {
    if (isStored) given.acknowledge?.();
    credit.release();
    for (const { channel, payload } of isObserved ? [] : records) {
      if (channel.claim === undefined || channel.claim === "kept") dispose(payload);
    }
    if (!isStored || !given.delivered) return;
    forEachStretch(records, ({ routes }) => {
      for (const { destination } of routes) this.#awaitedKeys.add(destination);
    });
    if (this.#undelivered.push(given.delivered.bind(given)) === 1) void this.#confirmDeliveries();
  }

  /** One question to the Shipper covers all the batches that wait when it is asked. */
  async #confirmDeliveries(): Promise<void> {
    const { shipper, deadline } = this.#deps;
    while (this.#undelivered.length > 0) {
      const count = this.#undelivered.length;
      if (!(await shipper.ask("confirmed", { keys: [...this.#awaitedKeys] }, deadline))) return;
      for (const delivered of this.#undelivered.splice(0, count)) delivered();
    }
  }
}
