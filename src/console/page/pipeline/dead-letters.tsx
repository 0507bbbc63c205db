import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { DeadLetter, DeadLetterList, RetryReply, RetryRequest } from "../../api.js";
import { post, useAction, useGet } from "../client.js";
import { bytes, count, dateTime } from "../format.js";
import { Badge, Empty, Notice, Panel, Pending } from "../ui/parts.js";

const REFRESH_MS = 3000;

function outcome({ requeued, left }: RetryReply): string {
  const stayed = Object.entries(left).map(
    ([why, total]) => ` ${count(total)} still parked: ${why}`,
  );
  return `${count(requeued)} queued again.${stayed.join(";")}`;
}

function Letter({ letter, retry }: { letter: DeadLetter; retry: JSX.Element }): JSX.Element {
  return (
    <li class="item letter">
      <details>
        <summary>
          <span class="row">
            <strong class="wrap">{letter.topic}</strong>
            <Badge tone="bad">{letter.cause}</Badge>
            <span class="muted wrap">at {letter.from}</span>
          </span>
          <span class="wrap">{letter.reason}</span>
        </summary>
        <p class="muted">
          {dateTime(letter.time_ms)} · {bytes(letter.bytes)}
        </p>
        <pre class="payload">{letter.preview}</pre>
      </details>
      {retry}
    </li>
  );
}

export function DeadLetters(): JSX.Element {
  const [retried, setRetried] = useState<RetryReply>();
  const { reply, error } = useGet<DeadLetterList>("/api/dead-letters", REFRESH_MS, retried);
  const action = useAction();
  const retry = (text: string, which: RetryRequest): JSX.Element => (
    <button
      key={which.from}
      type="button"
      class="button"
      aria-disabled={action.busy}
      onClick={() =>
        action.run(() => post<RetryReply>("/api/dead-letters/retry", which).then(setRetried))
      }
    >
      {text}
    </button>
  );
  const { total = 0, letters = [], places = [] } = reply ?? {};
  const part = letters.length < total ? `The newest ${letters.length} of ` : "";
  return (
    <Panel
      title="Dead letters"
      area="letters"
      note={reply && `${part}${count(total)}`}
      tools={total > 0 && retry("Retry all", {})}
    >
      {action.error && <Notice tone="bad">{action.error}</Notice>}
      {retried && !action.error && <Notice tone="accent">{outcome(retried)}</Notice>}
      {!reply && <Pending error={error} />}
      {reply && total === 0 && <Empty>No Record is parked.</Empty>}
      {places.length > 1 && (
        <div class="row places">
          {places.map(({ from, count: parked }) =>
            retry(`Retry ${count(parked)} at ${from}`, { from }),
          )}
        </div>
      )}
      <ul>
        {letters.map((letter) => (
          <Letter
            key={`${letter.id} ${letter.from}`}
            letter={letter}
            retry={retry("Retry", { ids: [letter.id], from: letter.from })}
          />
        ))}
      </ul>
    </Panel>
  );
}
