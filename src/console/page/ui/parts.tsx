/** The small parts that every view is made of. */
import type { ComponentChildren, JSX } from "preact";
import { count } from "../format.js";
import { Icon } from "./icon.js";

export type Tone = "quiet" | "accent" | "good" | "warn" | "bad";

interface Parent {
  readonly children?: ComponentChildren;
}

interface PanelProps extends Parent {
  readonly title: string;
  /** Its name in the view's grid, and then any further class. */
  readonly area: string;
  readonly note?: ComponentChildren;
  readonly tools?: ComponentChildren;
}

export function Panel({ title, area, note, tools, children }: PanelProps): JSX.Element {
  return (
    <section class={`panel area-${area}`} aria-label={title}>
      <header class="panel-head">
        <h2 class="clip">{title}</h2>
        {note !== undefined && <span class="muted panel-note">{note}</span>}
        {tools && <div class="panel-tools">{tools}</div>}
      </header>
      <div class="panel-body">{children}</div>
    </section>
  );
}

export function Badge({ tone, children }: Parent & { tone: Tone }): JSX.Element {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Dot({ tone }: { tone: Tone }): JSX.Element {
  return <span class={`dot ${tone}`} />;
}

export function Notice({ tone, children }: Parent & { tone: Tone }): JSX.Element {
  return (
    <p class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      {children}
    </p>
  );
}

export function Empty({ title, children }: Parent & { title?: string }): JSX.Element {
  return (
    <p class="empty">
      {title && <strong>{title}</strong>}
      <span>{children}</span>
    </p>
  );
}

/** In place of what has not come yet, or could not. */
export function Pending({ error }: { error?: string | undefined }): JSX.Element {
  return error ? <Empty title="Could not load this">{error}</Empty> : <Empty>Loading…</Empty>;
}

/** A count in a table. Zero recedes, and a tone applies only above it. */
export function Count({ value, tone }: { value: number; tone?: Tone }): JSX.Element {
  const look = tone ? `toned ${tone}` : undefined;
  return <span class={value === 0 ? "muted" : look}>{count(value)}</span>;
}

interface FigureProps {
  readonly label: string;
  readonly value: string;
  readonly note?: string | undefined;
  readonly tone?: Tone | undefined;
}

export function Figure({ label, value, note, tone }: FigureProps): JSX.Element {
  return (
    <div>
      <dt>{label}</dt>
      <dd class={tone}>
        {value}
        {note && <small>{note}</small>}
      </dd>
    </div>
  );
}

export function Fact({ label, children }: Parent & { label: string }): JSX.Element {
  return (
    <>
      <dt>{label}</dt>
      <dd>{children}</dd>
    </>
  );
}

interface ChoiceProps<Value> {
  readonly label: string;
  readonly options: readonly (readonly [value: Value, text: string])[];
  readonly value: Value;
  onChange(value: Value): void;
}

export function Choice<Value>(props: ChoiceProps<Value>): JSX.Element {
  return (
    <fieldset class="choice" aria-label={props.label}>
      {props.options.map(([value, text]) => (
        <button
          type="button"
          key={text}
          aria-pressed={value === props.value}
          onClick={() => props.onChange(value)}
        >
          {text}
        </button>
      ))}
    </fieldset>
  );
}

interface SearchProps {
  readonly label: string;
  readonly value: string;
  onChange(value: string): void;
}

/** What matches is listed from the top, so the panel's lists go back there. */
export function Search({ label, value, onChange }: SearchProps): JSX.Element {
  return (
    <input
      type="search"
      class="field"
      size={14}
      placeholder={label}
      aria-label={label}
      value={value}
      onInput={({ currentTarget }) => {
        const lists = currentTarget.closest(".panel")?.querySelectorAll(".panel-body, .scroll");
        for (const list of lists ?? []) list.scrollTop = 0;
        onChange(currentTarget.value);
      }}
    />
  );
}

export function PauseButton(props: { paused: boolean; onClick(): void }): JSX.Element {
  return (
    <button
      type="button"
      class={props.paused ? "button primary" : "button"}
      onClick={props.onClick}
    >
      <Icon name={props.paused ? "play" : "pause"} />
      {props.paused ? "Resume" : "Pause"}
    </button>
  );
}
