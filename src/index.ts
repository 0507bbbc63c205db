export { z } from "zod";
export type { EngineConfig } from "./config/types.js";
export {
  createEngine,
  type EmitOptions,
  type Engine,
  type EngineOptions,
  type InspectedEvent,
  type Outcome,
} from "./engine.js";
export {
  type Condition,
  type ConditionDefinition,
  defineCondition,
} from "./plugins/api/condition.js";
export {
  type BatchContext,
  type Destination,
  type DestinationBatch,
  type DestinationContext,
  type DestinationDefinition,
  defineDestination,
  type EncodedBatch,
  type EncodingDestination,
} from "./plugins/api/destination.js";
export {
  type CollectorContext,
  defineMeasurement,
  type Measurement,
  type MeasurementDefinition,
  type TopicInput,
} from "./plugins/api/measurement.js";
export {
  defineRule,
  type Rule,
  type RuleAlert,
  type RuleContext,
  type RuleDefinition,
} from "./plugins/api/rule.js";
export {
  defineSource,
  type Source,
  type SourceBatch,
  type SourceContext,
  type SourceDefinition,
} from "./plugins/api/source.js";
export {
  type ReadRecordingOptions,
  type RecordingMessage,
  readRecording,
} from "./read-recording.js";
export type { CaptureOptions, CaptureReport, TriggeredCapture } from "./record/capture.js";
export type { Fetch, FetchContents, FetchOptions } from "./record/fetch.js";
export type { FileStatus, FilesStatus, GroupComplete } from "./record/files.js";
export type { Health } from "./record/health.js";
export type { DestinationStatus, SourceStatus, Status } from "./record/ledger.js";
export type { LifecycleCommand, LifecycleState, PartChange } from "./record/lifecycle.js";
export type * from "./record/messages.js";
export type { Reading } from "./record/reading.js";
export type { DcRecord } from "./record/record.js";
export { BadRecordError, ConfigError } from "./support/errors.js";
export type { Logger } from "./support/logger.js";
