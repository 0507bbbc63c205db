import type { JSX } from "preact";

const PATHS = {
  plus: "M7 2.5v9M2.5 7h9",
  minus: "M2.5 7h9",
  fit: "M2 5V2h3M9 2h3v3M12 9v3H9M5 12H2V9",
  close: "M3 3l8 8M11 3l-8 8",
  pause: "M4.5 2.5v9M9.5 2.5v9",
  play: "M4 2.5v9L11.5 7z",
  left: "M9 2.5L4.5 7 9 11.5",
  right: "M5 2.5L9.5 7 5 11.5",
  up: "M4 8.5l3-3 3 3",
  down: "M4 5.5l3 3 3-3",
  save: "M7 2v7M4 6.5l3 3 3-3M2.5 12h9",
} as const;

type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): JSX.Element {
  return (
    <svg class="icon" viewBox="0 0 14 14" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

interface IconButtonProps {
  readonly icon: IconName;
  readonly label: string;
  readonly disabled?: boolean;
  onClick(): void;
}

export function IconButton({ icon, label, disabled, onClick }: IconButtonProps): JSX.Element {
  return (
    <button
      type="button"
      class="button square"
      title={label}
      aria-label={label}
      // Unlike `disabled`, this lets it keep the keyboard's focus.
      aria-disabled={disabled}
      onClick={disabled ? undefined : onClick}
    >
      <Icon name={icon} />
    </button>
  );
}

export function ZoomTools(props: { zoom(factor: number): void; fit(): void }): JSX.Element {
  return (
    <div class="canvas-tools">
      <IconButton icon="minus" label="Zoom out" onClick={() => props.zoom(1 / 1.3)} />
      <IconButton icon="plus" label="Zoom in" onClick={() => props.zoom(1.3)} />
      <IconButton icon="fit" label="Fit" onClick={props.fit} />
    </div>
  );
}
