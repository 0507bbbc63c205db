/** What one robot did on one day. The keys are the report's columns. */
export interface ReportRow {
  readonly robot_id: string;
  /** In UTC, as `2026-05-01`. */
  readonly day: string;
  readonly distance_m: number;
  readonly moving_s: number;
  readonly missions_succeeded: number;
  readonly missions_failed: number;
  readonly missions_cancelled: number;
  readonly missions_aborted: number;
  readonly interventions: number;
  readonly alerts: number;
  readonly alerts_unresolved: number;
  readonly mean_time_to_acknowledge_s: number | null;
  readonly mean_time_to_resolve_s: number | null;
}
