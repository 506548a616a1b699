export const EXIT = { done: 0, ownFault: 1, badInput: 2, different: 3, refused: 4 } as const;

const EXIT_BY_CODE = {
  bad_usage: EXIT.badInput,
  bad_input: EXIT.badInput,
  too_large: EXIT.badInput,
  unknown_run: EXIT.badInput,
  damaged_tape: EXIT.badInput,
  newer_format: EXIT.badInput,
  not_replayable: EXIT.badInput,
  unavailable: EXIT.badInput,
  diverged: EXIT.different,
  refused: EXIT.refused,
} as const;

export type ErrorCode = keyof typeof EXIT_BY_CODE;

const BRAND = Symbol.for("retake.error");

/** A fault the user can fix. The message names the cause and `hint` the next step; no stack is shown. */
export class RetakeError extends Error {
  override readonly name: string = "RetakeError";
  readonly code: ErrorCode;
  readonly hint: string | undefined;

  constructor(code: ErrorCode, message: string, options: { hint?: string; cause?: unknown } = {}) {
    super(message, "cause" in options ? { cause: options.cause } : undefined);
    this.code = code;
    this.hint = options.hint;
    Object.defineProperty(this, BRAND, { value: true });
  }

  get exitCode(): number {
    return EXIT_BY_CODE[this.code];
  }

  /** Holds across copies of the package: the preloaded one may not be the one a program imports. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return typeof value === "object" && value !== null && BRAND in value;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a Node system error, such as `ENOENT`. */
export function systemCode(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null)?.code;
  return typeof code === "string" ? code : undefined;
}
