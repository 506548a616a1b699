import { getSystemErrorMap } from "node:util";
import { pathText } from "../binding.ts";

/** Fails as the operating system would. `asSystemError` later adds the call and its paths. */
export function fail(code: string): never {
  throw Object.assign(new Error(code), { code, path: "" });
}

/** An error about one of the view's own files, as Node would give it for the program's paths. */
export function asSystemError(error: unknown, syscall: string, path: unknown, dest?: unknown): unknown {
  const cause = error as NodeJS.ErrnoException;
  const known = [...getSystemErrorMap()].find(([, [code]]) => code === cause.code);
  if (!known || cause.path === undefined) return error;
  const [errno, [code, description]] = known;
  const paths = { path: pathText(path), ...(dest !== undefined && { dest: pathText(dest) }) };
  const quoted = Object.values(paths).map((text) => `'${text}'`);
  const message = `${code}: ${description}, ${syscall} ${quoted.join(" -> ")}`;
  return Object.assign(new Error(message), { errno, code, syscall, ...paths });
}
