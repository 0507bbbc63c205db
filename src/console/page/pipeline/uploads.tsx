import type { JSX } from "preact";
import type { Pipeline, Upload } from "../../api.js";
import { bytes, count } from "../format.js";
import { Badge, Empty, Panel, type Tone } from "../ui/parts.js";
import { FATE_TONES } from "./ledger.js";

const TONES: Readonly<Record<string, Tone>> = { ...FATE_TONES, uploaded: "good" };

/** The outcomes whose own word does not say that the File never arrived. */
const WORDS: Readonly<Record<string, string>> = {
  deleted: "deleted after upload",
  shed: "shed unsent",
};

function Transfer({ upload }: { upload: Upload }): JSX.Element {
  const { path, sent_bytes, error } = upload;
  const name = path.split("/").at(-1) ?? path;
  return (
    <li class="item upload">
      <span class="row">
        <span class="wrap">
          <span class="muted">{path.slice(0, -name.length)}</span>
          <strong>{name}</strong>
        </span>
        <span class="push" />
        <Badge tone={error ? "warn" : "accent"}>{upload.state}</Badge>
      </span>
      <progress aria-label={name} max={upload.bytes || 1} value={sent_bytes} />
      <span class="row muted">
        <span class="wrap">to {upload.destination}</span>
        <span class="push">
          {bytes(sent_bytes)}
          {upload.bytes !== null && ` of ${bytes(upload.bytes)}`}
        </span>
      </span>
      {error && <span class="toned warn wrap">{error}</span>}
    </li>
  );
}

export function Uploads({ uploads }: Pick<Pipeline, "uploads">): JSX.Element {
  const counts = Object.entries(uploads?.counts ?? {})
    .filter(([, files]) => files > 0)
    .map(([state, files]) => (
      <Badge key={state} tone={TONES[state] ?? "quiet"}>
        {count(files)} {WORDS[state] ?? state}
      </Badge>
    ));
  return (
    <Panel title="Uploads" area="uploads">
      {counts.length > 0 && <div class="row outcomes">{counts}</div>}
      {!uploads && <Empty>No Destination takes Files.</Empty>}
      {uploads?.active.length === 0 && (
        <Empty>
          {uploads.uploader_running ? "No File is on its way." : "The Uploader is not running."}
        </Empty>
      )}
      <ul>
        {uploads?.active.map((upload) => (
          <Transfer key={`${upload.id} ${upload.destination}`} upload={upload} />
        ))}
      </ul>
    </Panel>
  );
}
