/** Alerts and robots as the fleet store keeps them. Keys are the tables' column names. */

export const ALERTS_TOPIC = "/dc/alerts";

export const ALERT_STATUSES = ["open", "acknowledged", "resolved"] as const;
export type AlertStatus = (typeof ALERT_STATUSES)[number];

/** An operator acknowledges and resolves; a Rule sees the robot recover. */
export type AlertAction = "acknowledge" | "resolve" | "recover";

/** The status after an action, or undefined where it is illegal. `new` stands for no Alert yet. */
export type NextStatus = (
  status: AlertStatus | "new",
  action: AlertAction | "open",
) => AlertStatus | undefined;

/** Of an operator's note, and of a Silence's reason. */
export const NOTE_LENGTH_MAX = 1000;

/** A Silence that nobody remembers hides faults, so none is for ever. */
export const SILENCE_MS_MAX: number = 366 * 86_400_000;

/** What the operators who acknowledged and resolved an Alert wrote. Each is absent without one. */
export interface AlertNotes {
  readonly acknowledged_note?: string | undefined;
  readonly resolved_note?: string | undefined;
}

/** Times are in the form of `isoTime`. */
export interface Alert extends AlertNotes {
  readonly id: number;
  readonly robot_id: string;
  readonly alert_type: string;
  readonly severity: string;
  readonly pos_x: number | null;
  readonly pos_y: number | null;
  readonly status: AlertStatus;
  readonly created_at: string;
  readonly acknowledged_at: string | null;
  readonly resolved_at: string | null;
  /** When the Rule saw the cause end, which can be after an operator resolved it. */
  readonly recovered_at: string | null;
  /** What the Rule saw. */
  readonly message: string | null;
  /** The File of the capture that covers the Alert. */
  readonly file: string | null;
}

export interface Robot {
  readonly robot_id: string;
  readonly model: string;
  /** Both are null for a robot that has never reported. */
  readonly first_seen: string | null;
  readonly last_seen: string | null;
  /** As of the last heartbeat, in m and m/s. */
  readonly pos_x: number | null;
  readonly pos_y: number | null;
  readonly speed: number | null;
}

/** The payload of a Record on `/dc/alerts`: one transition of one Alert. */
export interface AlertPayload {
  readonly alert_id: number;
  readonly robot_id: string;
  readonly alert_type: string;
  /** `stuck` is the `opened` of a `stuck_robot`. `resolved` is by an operator. */
  readonly event: "stuck" | "opened" | "acknowledged" | "recovered" | "resolved";
  /** After the transition. Only an opening has `open`. */
  readonly status: AlertStatus;
  /** The Alert's severity on opening, and `info` afterwards. */
  readonly severity: string;
  readonly pos_x: number | null;
  readonly pos_y: number | null;
  readonly message: string | null;
  /** What the operator wrote on acknowledging or resolving. */
  readonly note?: string;
  /** The transition in one sentence, under the key that chat webhooks read. */
  readonly text: string;
  /** True for a transition that should page nobody. Where the store leaves it open, its age decides. */
  readonly late?: boolean;
  /** Set on an opening that is `late` because of a Silence. */
  readonly silenced?: true;
  /** Set on an opening that was published as `late` before, and pages now that it still holds. */
  readonly repeated?: true;
}

/** A time during which a robot's Alerts do not page. Times are in the form of `isoTime`. */
export interface Silence {
  readonly id: number;
  readonly robot_id: string;
  /** Null for every type. It also covers the type's parts. */
  readonly alert_type: string | null;
  readonly reason: string | null;
  readonly created_at: string;
  readonly ends_at: string;
}

/** The type of the Alert for one part of a robot. */
export function partType(rule: string, part: string): string {
  return `${rule}:${part}`;
}

/** Whether an Alert has this type, or is about one part of it. */
export function isOfType(alertType: string, type: string): boolean {
  return alertType === type || alertType.startsWith(partType(type, ""));
}

/** A robot is online for this long after a heartbeat. Two heartbeats can be 5 s apart. */
export const ONLINE_MS = 10_000;

export function isOnline({ last_seen }: Pick<Robot, "last_seen">, nowMs: number): boolean {
  return last_seen !== null && nowMs - Date.parse(last_seen) < ONLINE_MS;
}

/** The years 1 to 9999, in which the texts sort as their times do. */
const [MICROS_MIN, MICROS_MAX] = [-62_135_596_800_000_000n, 253_402_300_799_999_999n];

/** Nanoseconds since 1970 as `2024-05-01T12:00:00.000000Z`: PostgreSQL keeps microseconds. */
export function isoTime(time: bigint): string {
  const sinceMin = time / 1000n - MICROS_MIN;
  const span = MICROS_MAX - MICROS_MIN;
  const micros = sinceMin < 0n ? 0n : sinceMin > span ? span : sinceMin;
  const date = new Date(Number(micros / 1000n + MICROS_MIN / 1000n));
  return `${date.toISOString().slice(0, -1)}${String(micros % 1000n).padStart(3, "0")}Z`;
}

/** The inverse of `isoTime`. */
export function nanosOf(iso: string): bigint {
  return (
    BigInt(Date.parse(`${iso.slice(0, 23)}Z`)) * 1_000_000n + BigInt(iso.slice(23, 26)) * 1000n
  );
}

/** In a chat, `<!channel>` and `@all` page everyone, and `<url|a>` and `[a](url)` hide a link. */
export function inertInChat(text: string): string {
  const marked = text.replace(/\p{Cc}+/gu, " ").replace(/@|\](?=\()/g, "$&\u200B");
  return marked.replaceAll("<", "‹").replaceAll(">", "›");
}

/** The transition in one sentence. It is made anew for a payload that has lost fields. */
export function alertText(payload: Partial<AlertPayload>): string {
  const { robot_id = "?", alert_type = "?", alert_id = "?", event = "changed" } = payload;
  const { pos_x: x, pos_y: y, message, note } = payload;
  const isPlaced = typeof x === "number" && typeof y === "number";
  const place = isPlaced ? ` at (${x.toFixed(2)}, ${y.toFixed(2)})` : "";
  const isOpening = event === "opened" || event === "stuck";
  const remark = isOpening ? message : note;
  const done = `${isOpening ? `opened${place}` : event}${remark ? `: ${remark}` : ""}`;
  return inertInChat(`${robot_id}: ${alert_type} (Alert ${alert_id}) ${done}`);
}

const EVENTS = {
  open: "opened",
  acknowledge: "acknowledged",
  recover: "recovered",
  resolve: "resolved",
} as const;

/** `alert` is the row after the transition. */
export function alertPayload(alert: Alert, action: AlertAction | "open"): AlertPayload {
  const { id, robot_id, alert_type, status, pos_x, pos_y, message } = alert;
  const note = action === "open" || action === "recover" ? undefined : alert[`${action}d_note`];
  const fields: Omit<AlertPayload, "text"> = {
    alert_id: id,
    robot_id,
    alert_type,
    event: action === "open" && alert_type === "stuck_robot" ? "stuck" : EVENTS[action],
    status,
    severity: action === "open" ? alert.severity : "info",
    pos_x,
    pos_y,
    message,
    ...(note && { note }),
  };
  return { ...fields, text: alertText(fields) };
}
