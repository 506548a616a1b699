import { RetakeError, systemCode } from "../../base/errors.ts";

type Fields = Record<string, string | number | undefined>;

/** One JSON object a line. Callers must not pass recorded content, query strings or keys. */
export class Log {
  readonly #write: (line: string) => void;

  constructor(write: (line: string) => void) {
    this.#write = write;
  }

  info(message: string, fields: Fields = {}): void {
    this.#line("info", message, fields);
  }

  /** Logs the error's name, code and stack frames. Its message is left out, since it may quote recorded content. */
  fault(message: string, error: unknown, fields: Fields = {}): void {
    const cause = error instanceof RetakeError ? (error.cause ?? error) : error;
    const { name, stack = "", message: text = "" } = cause instanceof Error ? cause : new Error();
    const frames = stack.slice(stack.indexOf(text) + text.length).match(/^\s+at .*/gm) ?? [];
    const at = frames.map((frame) => frame.trim()).join("\n");
    this.#line("error", message, { ...fields, error: name, code: systemCode(cause), at });
  }

  #line(level: string, message: string, fields: Fields): void {
    this.#write(`${JSON.stringify({ time: new Date().toISOString(), level, message, ...fields })}\n`);
  }
}
