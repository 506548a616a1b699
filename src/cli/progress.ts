import { inert, say } from "./terminal.ts";

const QUIET_MS = 1000;
const TERMINAL_INTERVAL_MS = 100;
const LOG_INTERVAL_MS = 3000;

/** Shows nothing for the first second. Then it redraws one line on a terminal, or logs a line every few seconds. */
export class Progress {
  #dueAt = performance.now() + QUIET_MS;
  #isShown = false;

  /** `describe` runs only when something will be shown, so this is cheap to call often. */
  update(describe: () => string): void {
    const now = performance.now();
    if (now < this.#dueAt) return;
    const { isTTY, columns } = process.stderr;
    this.#dueAt = now + (isTTY ? TERMINAL_INTERVAL_MS : LOG_INTERVAL_MS);
    if (!isTTY) {
      say(describe());
      return;
    }
    const line = inert(describe()).replaceAll("\n", " ");
    process.stderr.write(`\r${line.slice(-Math.max(columns - 1, 20))}\x1b[K`);
    this.#isShown = true;
  }

  /** Call before printing anything else. */
  clear(): void {
    if (this.#isShown) process.stderr.write("\r\x1b[K");
    this.#isShown = false;
  }
}
