import { type MergeStep, mergeRecordings } from "../../../formats/recordings/merge.js";
import type { Recordings } from "../../../formats/recordings/open.js";
import { Pacer } from "../../../formats/recordings/pace.js";
import type { Layout, RecordedChannel, Recording } from "../../../formats/recordings/recording.js";
import type { Mark } from "../../../formats/recordings/span-reader.js";
import type { RawRecord } from "../../../record/record.js";
import { LogLimiter } from "../../../support/log-limiter.js";
import type { SourceBatch, SourceContext } from "../../api/source.js";
import { recordOf } from "./channels.js";
import type { McapConfig } from "./config.js";
import { ReplayHistory } from "./history.js";
import { FileProgress } from "./progress.js";

const BATCH_RECORDS_MAX = 2000;

/** One pass over the recordings, from the stored positions on. */
export class RecordingReader {
  /** Of the files whose turn has come. */
  readonly progress: Map<Recording, FileProgress> = new Map();
  readonly #recordings: Recordings;
  readonly #context: SourceContext;
  readonly #config: McapConfig;
  readonly #history: ReplayHistory;
  readonly #pacer: Pacer;
  #records: RawRecord[] = [];
  #bytes = 0;
  /** The files whose position the batch in the making moves. */
  readonly #moved = new Set<FileProgress>();
  /** The channels of which a message has come. */
  readonly #met = new Set<RecordedChannel>();
  /** Warns once for each topic that has no definition. */
  readonly #undefinedLog: LogLimiter;

  constructor(recordings: Recordings, config: McapConfig, context: SourceContext, again: boolean) {
    this.#recordings = recordings;
    this.#config = config;
    this.#context = context;
    const once = { periodMs: Number.POSITIVE_INFINITY, kindsMax: Number.POSITIVE_INFINITY };
    this.#undefinedLog = new LogLimiter(context.log, context.clock, once);
    this.#pacer = new Pacer(config.pace, context.clock);
    this.#history = new ReplayHistory({ ...context.positions() }, config, again);
  }

  async *batches(signal: AbortSignal): AsyncGenerator<SourceBatch> {
    const { files, faults } = this.#recordings;
    for (const fault of faults) this.#context.reportUnreadable(fault);
    const { topics, start, end } = this.#config;
    const steps = mergeRecordings(files, {
      topics,
      start,
      end,
      signal,
      resumeAfter: (recording, layOut) => this.#resume(recording, layOut),
      onFault: (recording, fault) => this.#addFault(recording, fault),
    });
    for await (const step of steps) {
      yield* this.#take(step, signal);
      if (signal.aborted) break;
      this.#context.reportProgress(step.share);
      if (this.#pacer.isPaced && this.#moved.size > 0) yield this.#flush();
    }
    if (this.#moved.size > 0) yield this.#flush();
    const schemas = Array.from(this.#met, ({ schema }) => schema);
    const advice = this.#recordings.schemas.howToSupply(schemas, "--msg-dir or msg_dirs");
    if (advice) this.#context.log.warn({}, advice);
  }

  async *#take(
    { messages, finished }: MergeStep,
    signal: AbortSignal,
  ): AsyncGenerator<SourceBatch> {
    for (const message of messages) {
      const progress = this.#progressOf(message.recording);
      const wasRead = progress.wasRead(message);
      if (!wasRead) {
        const isEarly = this.#pacer.isEarly(message.time);
        const isFull =
          this.#records.length >= BATCH_RECORDS_MAX ||
          this.#bytes + message.payload.length > this.#context.batchBytes;
        if ((isEarly || isFull) && this.#records.length > 0) yield this.#flush();
        if (isEarly) await this.#pacer.until(message.time, signal);
        if (signal.aborted) return;
        if (!this.#met.has(message.channel)) this.#warnUndefined(message.channel);
        this.#records.push(recordOf(message, progress.channelFor(message)));
        this.#bytes += message.payload.length;
      }
      progress.advance(message, wasRead);
      this.#moved.add(progress);
    }
    for (const recording of finished) {
      const progress = this.#progressOf(recording);
      progress.after = "end";
      this.#moved.add(progress);
    }
  }

  /** Only once a message comes, since most bags list such topics with none. */
  #warnUndefined(channel: RecordedChannel): void {
    this.#met.add(channel);
    const reason = this.#recordings.schemas.whyMissing(channel.schema);
    if (!reason || !this.#undefinedLog.allows(channel.topic)) return;
    this.#context.log.warn({}, `${channel.topic} cannot be decoded: ${reason}`);
  }

  #flush(): SourceBatch {
    const positions = Object.assign({}, ...Array.from(this.#moved, (progress) => progress.save()));
    const batch = { records: this.#records, positions };
    this.#records = [];
    this.#bytes = 0;
    this.#moved.clear();
    return batch;
  }

  async #resume(
    recording: Recording,
    layOut: () => Promise<Layout>,
  ): Promise<Mark | "end" | undefined> {
    const history = this.#history;
    const fingerprint = await recording.fingerprint();
    const progress = new FileProgress(fingerprint, history.keyOf(fingerprint), history.positions);
    this.progress.set(recording, progress);
    for (const fault of progress.faults.all) this.#report(recording, fault);
    const copies = await history.copiesOf(recording, layOut);
    progress.setCopies(copies);
    if (Object.keys(copies.unsaved).length > 0) this.#moved.add(progress);
    return progress.after;
  }

  #addFault(recording: Recording, fault: string): void {
    const newFault = this.#progressOf(recording).addFault(fault);
    if (newFault) this.#report(recording, newFault);
  }

  #report({ file }: Recording, fault: string): void {
    this.#context.reportUnreadable(`${file.path}: ${fault}`);
  }

  #progressOf(recording: Recording): FileProgress {
    return this.progress.get(recording) as FileProgress;
  }
}
