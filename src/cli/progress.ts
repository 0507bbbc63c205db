const REDRAW_MS = 100;
const BAR_WIDTH = 30;

/** Keeps a line of standard error up to date, on a terminal only. Returns the way to end that. */
export function showLine(text: () => Promise<string>): () => void {
  if (!process.stderr.isTTY) return () => undefined;
  let shown = true;
  const draw = (line: string): void => {
    if (shown) process.stderr.write(`\r${line.slice(0, (process.stderr.columns || 80) - 1)}\x1b[K`);
  };
  // The engine may be stopping, and the line is only for show.
  const redraw = (): unknown => text().then(draw, () => undefined);
  const timer = setInterval(redraw, REDRAW_MS);
  redraw();
  return () => {
    clearInterval(timer);
    draw("");
    shown = false;
  };
}

/**
 * The same for several lines. The cursor stays on the first, so that a log line takes its place, and
 * the next drawing follows below that.
 */
export function showLines(lines: () => Promise<string[]>, redrawMs: number): () => void {
  let shown = true;
  const draw = (all: readonly string[]): void => {
    const { columns, rows } = process.stderr;
    const cut = all.slice(0, (rows || 24) - 2).map((line) => line.slice(0, (columns || 80) - 1));
    const back = cut.length > 0 ? `\x1b[${cut.length}A` : "";
    if (shown) process.stderr.write(`\r\x1b[J${cut.map((line) => `\n${line}`).join("")}${back}\r`);
  };
  const redraw = (): unknown => lines().then(draw, () => undefined);
  const timer = setInterval(redraw, redrawMs);
  redraw();
  return () => {
    clearInterval(timer);
    draw([]);
    shown = false;
  };
}

export function progressBar(share: number): string {
  const filled = Math.round(Math.min(1, share) * BAR_WIDTH);
  return `[${"#".repeat(filled).padEnd(BAR_WIDTH, "-")}] ${String(Math.floor(share * 100)).padStart(3)}%`;
}
