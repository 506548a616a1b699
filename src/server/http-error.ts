import type { Context } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { type ErrorCode, RetakeError } from "../base/errors.ts";

/** The body of every failed API request. */
export interface ErrorBody {
  error: { code: string; message: string; hint?: string };
}

/** A refusal that only makes sense over HTTP. Faults shared with the command line are `RetakeError`s. */
export class HttpError extends Error {
  readonly status: ContentfulStatusCode;
  readonly code: string;
  readonly hint: string | undefined;

  constructor(status: ContentfulStatusCode, code: string, message: string, hint?: string) {
    super(message);
    this.status = status;
    this.code = code;
    this.hint = hint;
  }
}

const STATUS_BY_CODE: Record<ErrorCode, ContentfulStatusCode> = {
  bad_usage: 400,
  bad_input: 400,
  too_large: 413,
  unknown_run: 404,
  damaged_tape: 422,
  newer_format: 422,
  not_replayable: 409,
  diverged: 409,
  refused: 409,
  unavailable: 503,
};

/** `undefined` for a fault of our own, whose details belong in the server's log and not in a reply. */
export function asHttpError(error: unknown): HttpError | undefined {
  if (error instanceof HttpError) return error;
  if (!(error instanceof RetakeError)) return undefined;
  return new HttpError(STATUS_BY_CODE[error.code], error.code, error.message, error.hint);
}

export function errorResponse(c: Context, { status, code, message, hint }: HttpError): Response {
  return c.json<ErrorBody>({ error: { code, message, ...(hint && { hint }) } }, status);
}
