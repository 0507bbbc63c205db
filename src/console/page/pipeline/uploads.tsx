import type { JSX } from "preact";
import type { Pipeline, Upload } from "../../api.js";
import { bytes, count } from "../format.js";
import { Badge, Empty, Panel } from "../ui/parts.js";

function Transfer({ upload }: { upload: Upload }): JSX.Element {
  const { path, sent_bytes, error } = upload;
  const name = path.split("/").at(-1);
  return (
    <li class="item upload">
      <span class="row">
        <strong class="clip" title={path}>
          {name}
        </strong>
        <span class="push" />
        <Badge tone={error ? "warn" : "accent"}>{upload.state}</Badge>
      </span>
      <progress aria-label={name} max={upload.bytes || 1} value={sent_bytes} />
      <span class="row muted">
        <span class="clip">to {upload.destination}</span>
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
      <Badge key={state} tone="quiet">
        {count(files)} {state}
      </Badge>
    ));
  return (
    <Panel title="Uploads" area="uploads" tools={counts}>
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
