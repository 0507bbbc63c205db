import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { hasToken, keepToken } from "./client.js";

/** Asks for the token of a console that has one. */
export function Gate({ onToken }: { onToken(): void }): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => input.current?.focus(), []);
  const submit = (event: Event): void => {
    event.preventDefault();
    keepToken(input.current?.value.trim() ?? "");
    onToken();
  };
  return (
    <main>
      <form class="gate" onSubmit={submit}>
        <h2>This console needs a token</h2>
        <p class="muted">
          It is <code>console.token</code> in the engine's configuration, or{" "}
          <code>DC_CONSOLE_TOKEN</code> in its environment. This tab keeps it until it is closed.
        </p>
        <label>
          Token
          <input
            ref={input}
            class="field"
            type="password"
            autocomplete="off"
            pattern="[ -~]+"
            title="ASCII letters, digits and punctuation"
            required
          />
        </label>
        {hasToken() && (
          <p class="toned bad" role="alert">
            That token was refused.
          </p>
        )}
        <button type="submit" class="button primary">
          Open the console
        </button>
      </form>
    </main>
  );
}
