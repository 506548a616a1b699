export const EXIT = { done: 0, ownFault: 1, badInput: 2, different: 3, refused: 4 } as const;

export type ErrorCode =
  | "bad_usage"
  | "bad_input"
  | "too_large"
  | "unknown_run"
  | "damaged_tape"
  | "newer_format"
  | "not_replayable"
  | "unavailable"
  | "diverged"
  | "refused";

/** Why a replay or fork stopped: the program differed from the recording, or continuing would be unsafe. */
export interface Divergence {
  /** The recorded step where it happened, if any. */
  step: number | null;
  reason:
    | "changed"
    | "extra"
    | "missing"
    | "unfinished"
    | "stdout"
    | "file"
    | "exit_code"
    | "value"
    | "response"
    | "uncaptured"
    | "placeholder";
  message: string;
  /** Lines marked `-` are from the recording, and lines marked `+` from this run. */
  diff?: string;
  hint: string;
}

/** A difference from the recording that a replay or fork let pass. */
export interface Allowance {
  reason:
    | "field"
    | "pattern"
    | "date"
    | "volatile"
    | "optional_request"
    | "startup"
    | "tunnel"
    | "folder"
    | "stdout"
    | "tool_result"
    | "tool_connection"
    | "ignored_file"
    | "hidden_edit"
    | "file_not_restored"
    | "not_compared";
  /** The recorded step where it happened, if any. */
  step: number | null;
  /** The file, relative to the working folder. */
  path?: string;
  message: string;
}

const BRAND = Symbol.for("retake.error");

/**
 * An error that the user can fix. The message names the cause, and `hint` the next step. The CLI shows no stack.
 *
 * @example
 * import { inspectRun, RetakeError } from "retake";
 *
 * try {
 *   await inspectRun("no-such-run");
 * } catch (error) {
 *   if (error instanceof RetakeError) console.log(error.code); // unknown_run
 * }
 */
export class RetakeError extends Error {
  override readonly name: string = "RetakeError";
  readonly code: ErrorCode;
  readonly hint: string | undefined;
  /** Where a replay or a fork stopped, and why. */
  declare readonly divergence?: Divergence;

  constructor(code: ErrorCode, message: string, options: { hint?: string; cause?: unknown } = {}) {
    super(message, "cause" in options ? { cause: options.cause } : undefined);
    this.code = code;
    this.hint = options.hint;
    Object.defineProperty(this, BRAND, { value: true });
  }

  /** @internal */
  get exitCode(): number {
    if (this.code === "diverged") return EXIT.different;
    return this.code === "refused" ? EXIT.refused : EXIT.badInput;
  }

  /**
   * Makes `instanceof` work across copies of the package: the preloaded copy may not be the one that a program
   * imports.
   * @internal
   */
  static override [Symbol.hasInstance](value: unknown): boolean {
    // biome-ignore lint/complexity/noThisInStatic: a subclass inherits this method, and must not match its siblings
    if (this !== RetakeError) return super[Symbol.hasInstance](value);
    return typeof value === "object" && value !== null && BRAND in value;
  }
}

/** The message of whatever was thrown: an error of any realm, a plain object, or a value that has no text. */
export function messageOf(error: unknown): string {
  try {
    const message = (error as { message?: unknown } | null | undefined)?.message;
    return typeof message === "string" ? message : String(error);
  } catch {
    return "unknown error";
  }
}

/** The `code` of a Node system error, such as `ENOENT`. */
export function systemCode(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null)?.code;
  return typeof code === "string" ? code : undefined;
}
