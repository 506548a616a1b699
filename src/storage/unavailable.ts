import { RetakeError } from "../base/errors.ts";

/** Whether the failure is temporary, such as a server or database that is down, so that a retry may succeed. */
export function isUnavailable(error: unknown): error is RetakeError {
  return error instanceof RetakeError && error.code === "unavailable";
}
