import { shared } from "../../base/shared.ts";

/**
 * Node's native file functions. The sync, callback, promise and stream forms of `node:fs` all end in these, even
 * where the program took its reference to a function before Retake was loaded.
 */

export type NativeFunction = (...args: unknown[]) => unknown;

interface Binding {
  [name: string]: unknown;
  kUsePromises: symbol;
  FSReqCallback: new () => Request;
  FileHandle: { new (fd: number): FileHandle; prototype: FileHandle };
}

interface Request {
  oncomplete(this: Request, error: unknown, result?: unknown): void;
}

export interface FileHandle {
  readonly fd: number;
  close(): Promise<void>;
}

/** `process.binding` warns under `--pending-deprecation`, and the program did not ask for it. */
export function nativeModule<Module>(name: string): Module {
  const { noDeprecation } = process;
  Reflect.set(process, "noDeprecation", true);
  try {
    return (process as unknown as { binding(name: string): Module }).binding(name);
  } finally {
    if (noDeprecation === undefined) Reflect.deleteProperty(process, "noDeprecation");
    else Reflect.set(process, "noDeprecation", noDeprecation);
  }
}

export const binding = shared("fs-binding", () => nativeModule<Binding>("fs"));

/** The binding's functions by name, as they were before Retake wrapped them. Classes are left out. */
export const nativeFunctions = shared("fs-functions", () => {
  const entries = Object.entries(binding).filter(
    ([name, value]) => typeof value === "function" && /^[a-z]/.test(name),
  );
  return new Map(entries as [string, NativeFunction][]);
});

/** Calls the real function, which no boundary sees. */
export function callNative(name: string, ...args: unknown[]): unknown {
  return (nativeFunctions.get(name) as NativeFunction).apply(binding, args);
}

/** Makes the real call, and shows its result to `listener` before the program has it. */
export function callAndListen(name: string, args: unknown[], listener: (result: unknown) => void): unknown {
  const request = requestIn(args);
  if (typeof request === "object") {
    const { oncomplete } = request;
    request.oncomplete = function (...outcome) {
      if (!outcome[0]) listener(outcome[1]);
      oncomplete.apply(this, outcome);
    };
  }
  const result = callNative(name, ...args);
  if (request === undefined) listener(result);
  else if (typeof request === "symbol") (result as Promise<unknown>).then(listener, () => {});
  return result;
}

export type Outcome = { result: unknown } | { error: unknown };

/** Gives an outcome to the caller in the form that `args` ask for: at once, to a callback, or as a promise. */
export function deliver(args: unknown[], outcome: Outcome): unknown {
  const unwrap = () => {
    if ("error" in outcome) throw outcome.error;
    return outcome.result;
  };
  const request = requestIn(args);
  if (request === undefined) return unwrap();
  if (typeof request === "object") {
    const { oncomplete } = request;
    request.oncomplete = function () {
      if ("error" in outcome) oncomplete.call(this, outcome.error);
      else if (outcome.result === undefined) oncomplete.call(this, null);
      else oncomplete.call(this, null, outcome.result);
    };
  }
  // A real call that changes nothing completes the request, in the phase of the event loop where a file call would.
  const pending = callNative("access", process.execPath, 0, request);
  return typeof request === "symbol" ? (pending as Promise<void>).then(unwrap, unwrap) : undefined;
}

function requestIn(args: unknown[]): Request | symbol | undefined {
  const isRequest = (arg: unknown) => arg === binding.kUsePromises || arg instanceof binding.FSReqCallback;
  return args.find(isRequest) as Request | symbol | undefined;
}

/** A path argument as text. On Windows, Node 20 has put it in its long form. */
export function pathText(path: unknown): string {
  const text = typeof path === "string" ? path : Buffer.from(path as Uint8Array).toString();
  return process.platform === "win32"
    ? text.replace(/^\\\\\?\\UNC\\/, "\\\\").replace(/^\\\\\?\\/, "")
    : text;
}
