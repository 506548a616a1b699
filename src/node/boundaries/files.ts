import { resolve } from "node:path";
import { attempt } from "../../base/attempt.ts";
import { callSafely } from "../../base/warn.ts";
import type { Scope } from "../../engine/run.ts";
import {
  binding,
  callAndListen,
  callNative,
  deliver,
  type FileHandle,
  type NativeFunction,
  nativeFunctions,
  pathText,
} from "../files/binding.ts";
import { descriptors, noteClosed, noteOpened, noteRenamed } from "../files/descriptors.ts";
import { withoutNameClash } from "../files/made-up-names.ts";
import { currentView, filesOf } from "../files/run-files.ts";
import { renameInSandbox } from "../files/sandbox-rename.ts";
import { makeTempFolder } from "../files/temp-folder.ts";
import { watchChanges } from "../files/watchers.ts";
import { WRITES } from "../files/writes.ts";
import { wrapMethod } from "../platform.ts";
import { currentScope, inScope, unobserved } from "../scope.ts";
import { mayBeStray, scopeForEffect } from "../stray-calls.ts";

/** Tells a run of each file that its code is about to change, and sends its file calls to its view. */
export function install(): void {
  for (const name of nativeFunctions.keys()) {
    binding[name] = (...given: unknown[]) => {
      const refusing = scopeForWrite(name, given);
      if (refusing) return inScope(refusing, () => (binding[name] as NativeFunction)(...given));
      const args = withoutNameClash(name, given);
      reportWrites(name, args);
      const view = currentView();
      if (!view && name === "rename" && filesOf()?.isSandboxed)
        return deliver(args, renameInSandbox(args[0], args[1]));
      if (!view) return callDisk(name, args);
      const taken = watchChanges(view, name, args, () => view.take(name, args));
      return "args" in taken ? callDisk(name, taken.args) : deliver(args, taken);
    };
  }
  binding.mkdtemp = (...args: unknown[]) => {
    const scope = currentScope();
    if (!scope && !currentView()) return callNative("mkdtemp", ...args);
    return deliver(args, makeTempFolder(scope, args[0], args[1]));
  };
  wrapMethod(binding.FileHandle.prototype, "close", (original) => {
    return function close(this: FileHandle): unknown {
      noteClosed(this.fd);
      return original.call(this);
    };
  });
}

/** The replay whose private view takes a write that is in no run. */
function scopeForWrite(name: string, args: unknown[]): Scope | undefined {
  const findWrites = WRITES[name];
  if (!findWrites || !mayBeStray() || !attempt(() => unobserved(() => findWrites(...args)))?.length)
    return undefined;
  return scopeForEffect("write a file");
}

function reportWrites(name: string, args: unknown[]): void {
  const findWrites = WRITES[name];
  const scope = findWrites && currentScope();
  const files = scope && filesOf(scope);
  if (!files) return;
  callSafely("a file change could not be recorded", () => {
    const find = () => findWrites(...args);
    for (const { path, kind } of files.view ? files.view.enter(find) : find()) {
      unobserved(() => files.beforeWrite(scope, path, kind));
    }
  });
}

function callDisk(name: string, args: unknown[]): unknown {
  if (typeof args[0] === "number") {
    const [fd, ...rest] = args as [number, ...unknown[]];
    if (name === "close") noteClosed(fd);
    return callNative(name, descriptors.get(fd)?.movedTo ?? fd, ...rest);
  }
  if (name === "rename") {
    const [from, to] = [absolute(args[0]), absolute(args[1])];
    return callAndListen(name, args, () => from && to && noteRenamed(from, to));
  }
  if (name !== "open" && name !== "openFileHandle") return callNative(name, ...args);
  const descriptor = { path: absolute(args[0]), flags: args[1] as number };
  return callAndListen(name, args, (file) =>
    noteOpened(typeof file === "number" ? file : (file as FileHandle).fd, descriptor),
  );
}

/** `undefined` for a relative path once the working folder has been removed. */
function absolute(path: unknown): string | undefined {
  try {
    return resolve(pathText(path));
  } catch {
    return undefined;
  }
}
