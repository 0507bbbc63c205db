export { z } from "zod";
export type { EngineConfig } from "./config/types.js";
export {
  createEngine,
  type EmitOptions,
  type Engine,
  type EngineOptions,
  type Outcome,
} from "./engine.js";
export { type Condition, type ConditionDefinition, defineCondition } from "./plugins/condition.js";
export {
  type Destination,
  type DestinationBatch,
  type DestinationContext,
  type DestinationDefinition,
  defineDestination,
} from "./plugins/destination.js";
export {
  type CollectorContext,
  defineMeasurement,
  type Measurement,
  type MeasurementDefinition,
  type TopicInput,
} from "./plugins/measurement.js";
export {
  defineRule,
  type Rule,
  type RuleAlert,
  type RuleContext,
  type RuleDefinition,
} from "./plugins/rule.js";
export {
  defineSource,
  type Source,
  type SourceBatch,
  type SourceContext,
  type SourceDefinition,
} from "./plugins/source.js";
export type { CaptureOptions, CaptureReport, TriggeredCapture } from "./record/capture.js";
export { BadRecordError, ConfigError } from "./record/errors.js";
export type { FileStatus, FilesStatus, GroupComplete } from "./record/files.js";
export type { DestinationStatus, SourceStatus, Status } from "./record/ledger.js";
export type { LifecycleCommand } from "./record/lifecycle.js";
export type { Logger } from "./record/log.js";
export type { Reading } from "./record/reading.js";
export type { DcRecord } from "./record/record.js";
