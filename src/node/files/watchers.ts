import { basename, dirname, relative, resolve } from "node:path";
import { shared } from "../../base/shared.ts";
import { realSetImmediate, wrapMethod } from "../platform.ts";
import { nativeModule, pathText } from "./binding.ts";
import { isWithin } from "./paths.ts";
import { currentView, type FileView } from "./run-files.ts";
import { WRITES } from "./writes.ts";

/** `fs.watch` under a view. The operating system reports changes of the disk, and this those of the same thread. */

interface Handle {
  start(path: unknown, ...options: unknown[]): number;
  close(): void;
  onchange(status: number, event: "rename" | "change", name: string | Buffer): void;
}

interface Watch {
  view: FileView;
  path: string;
  isRecursive: boolean;
  wantsBytes: boolean;
}

const watches = shared("view-watches", () => new Map<Handle, Watch>());

export function routeWatchers(): void {
  const { prototype } = nativeModule<{ FSEvent: { prototype: Handle } }>("fs_event_wrap").FSEvent;
  wrapMethod(prototype, "start", (original) => {
    return function start(this: Handle, target: unknown, ...options: unknown[]): unknown {
      const view = currentView();
      if (!view || view.isReleased) return original.call(this, target, ...options);
      const path = resolve(pathText(target));
      const located = view.locate(path);
      // Events of a scratch file would carry its random name, so a file that never changes is watched in its place.
      const watched = located === undefined ? "" : located === path ? path : process.execPath;
      const status = original.call(this, watched, ...options);
      if (status === 0)
        watches.set(this, { view, path, isRecursive: !!options[1], wantsBytes: options[2] === "buffer" });
      return status;
    };
  });
  wrapMethod(prototype, "close", (original) => {
    return function close(this: Handle, ...args: unknown[]): unknown {
      watches.delete(this);
      return original.apply(this, args);
    };
  });
}

/** Runs `take`, which gives a call of the binding to the view, and tells watchers what that has changed. */
export function watchChanges<Taken extends object>(
  view: FileView,
  name: string,
  args: unknown[],
  take: () => Taken,
) {
  const findWrites = watches.size > 0 && WRITES[name];
  if (!findWrites || view.isReleased) return take();
  const writes = findWrites(...args).map(({ path }) => ({ path, existed: view.locate(path) !== undefined }));
  const taken = take();
  for (const { path, existed } of "error" in taken ? [] : writes) {
    const isNameChanged = name === "rename" || existed !== (view.locate(path) !== undefined);
    if (isNameChanged) notify(view, "rename", path);
    if (!isNameChanged || name === "writeFileUtf8" || name === "copyFile") notify(view, "change", path);
  }
  return taken;
}

function notify(view: FileView, event: "rename" | "change", path: string): void {
  for (const [handle, watch] of watches) {
    const isBelow = watch.isRecursive ? isWithin(watch.path, path) : dirname(path) === watch.path;
    if (watch.view !== view || !(isBelow || path === watch.path)) continue;
    const name = relative(watch.path, path) || basename(path);
    realSetImmediate(
      () => watches.has(handle) && handle.onchange(0, event, watch.wantsBytes ? Buffer.from(name) : name),
    );
  }
}
