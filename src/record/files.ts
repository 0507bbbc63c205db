/** The vocabulary of Files: what is reported on `/dc/files`, and in `status`. */

export const FILES_TOPIC = "/dc/files";

/** The Source under which the status Records are counted. */
export const UPLOADER_SOURCE = "uploader";

/** In the data folder. It is the root of a Files Destination that names none. */
export const FILES_FOLDER = "files";

/** What became of a File at one Destination. `deleted` follows `uploaded`. */
export const FILE_OUTCOMES = [
  "uploaded",
  "deleted",
  "missing",
  "refused",
  "failed",
  "shed",
] as const;

export type FileOutcome = (typeof FILE_OUTCOMES)[number];

/** The custom keys of the Record that named the Files stand beside these. */
interface StatusBase {
  /** That Record's `name`, or else its Tag. */
  readonly group_name: string;
  readonly robot_name: string;
  readonly robot_id?: unknown;
  /** Seconds since 1970. */
  readonly updated_at: number;
  /** That Record's id. */
  readonly record_id: string;
}

export interface FileStatus extends StatusBase {
  readonly kind: "file_status";
  /** As the Record gave it. */
  readonly local_path: string;
  /** `s3://bucket/key`, where a key is known. Once uploaded, the key that the File really got. */
  readonly remote_path?: string;
  /** The Destination's id. */
  readonly storage_type: string;
  readonly uploaded: boolean;
  readonly on_filesystem: boolean;
  readonly deleted: boolean;
  readonly content_type?: string;
  readonly size?: number;
  /** Set if the File changed after its Record named it, and the later content was sent. */
  readonly changed?: boolean;
  readonly outcome: FileOutcome;
  /** For `refused`, `failed` and `shed`: a word such as `outside_roots` or `max_size`. */
  readonly cause?: string;
  /** The same in a sentence. */
  readonly error?: string;
}

export interface GroupComplete extends StatusBase {
  readonly kind: "group_complete";
  readonly complete: true;
  readonly file_count: number;
  readonly files: readonly { readonly key: string; readonly local_path: string }[];
}

/** Each counts `file_status` Records: one for each File and Destination. */
export interface FileCounts extends Readonly<Record<FileOutcome, number>> {
  readonly uploaded_bytes: number;
  readonly causes: Readonly<
    Record<"refused" | "failed" | "shed", Readonly<Record<string, number>>>
  >;
}

export interface ActiveUpload {
  readonly destination: string;
  readonly local_path: string;
  readonly remote_path: string;
  readonly size: number;
  /** Bytes, those of an earlier attempt's finished parts included. */
  readonly sent: number;
}

/** `Status.files`. A data folder that has never had a Files Destination has none. */
export interface FilesStatus extends FileCounts {
  /** Without an Uploader, no File is sent or shed. */
  readonly uploader_running: boolean;
  /** Intents. Each stands for one Record and its Files. */
  readonly queued: number;
  readonly queued_bytes: number;
  /** Null when the queue is empty. */
  readonly oldest_age_s: number | null;
  /** Intents that could not be read, and have been set aside. */
  readonly corrupt: number;
  readonly active: readonly ActiveUpload[];
  /** By Destination id: why that Destination takes no Files at present. */
  readonly errors: Readonly<Record<string, string>>;
}
