import type { JSX } from "preact";
import { download, useAction } from "../client.js";
import { Icon } from "./icon.js";

interface DownloadProps {
  readonly name: string;
  readonly path: string;
  readonly text?: string;
}

/** Its failure takes a line of its own, where its parent wraps. */
export function DownloadButton({ name, path, text = "Download" }: DownloadProps): JSX.Element {
  const { busy, error, run } = useAction();
  return (
    <>
      <button
        type="button"
        class="button"
        aria-disabled={busy}
        onClick={() => run(() => download(name, path))}
      >
        <Icon name="save" />
        {text}
      </button>
      {error && (
        <p class="toned bad whole-line" role="alert">
          {error}
        </p>
      )}
    </>
  );
}
