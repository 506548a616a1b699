import { fileURLToPath } from "node:url";

/** The file whose code called `callee`. */
export function callerOf(callee: (...args: never[]) => unknown): string | undefined {
  const holder: { stack?: string } = {};
  Error.captureStackTrace(holder, callee);
  const frame = holder.stack?.split("\n")[1] ?? "";
  const file = /((?:file:\/\/|[A-Za-z]:\\|(?<=[ (])\/).*?):\d+:\d+\)?$/.exec(frame)?.[1];
  return file?.startsWith("file:") ? fileURLToPath(file) : file;
}
