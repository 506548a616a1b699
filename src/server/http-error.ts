import type { Context } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { type ErrorCode, RetakeError } from "../base/errors.ts";
import { TooManyJobs } from "../services/project/jobs.ts";
import { UnknownStep } from "../services/project/run-views.ts";
import type { ErrorBody } from "./api-types.ts";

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

/** `undefined` for a bug in Retake, whose details go to the server's log and not to the client. */
export function asHttpError(error: unknown): HttpError | undefined {
  if (error instanceof HttpError) return error;
  if (!(error instanceof RetakeError)) return undefined;
  const { code, message, hint } = error;
  if (error instanceof UnknownStep) return new HttpError(404, "unknown_step", message, hint);
  if (error instanceof TooManyJobs) return new HttpError(429, "busy", message, hint);
  return new HttpError(STATUS_BY_CODE[code], code, message, hint);
}

export function errorResponse(c: Context, { status, code, message, hint }: HttpError): Response {
  return c.json<ErrorBody>({ error: { code, message, ...(hint && { hint }) } }, status);
}
