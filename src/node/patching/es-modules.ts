import fs from "node:fs";
import Module from "node:module";
import { isCalledFrom } from "../call-site.ts";
import { wrapMethod } from "../platform.ts";
import type { Patch } from "./patch.ts";
import { mayRewrite, type Target } from "./rewrite.ts";

interface Loaded {
  source?: unknown;
}

/** `registerHooks` is missing from the types of Node 20. */
interface SyncHooks {
  registerHooks?(hooks: {
    load(url: string, context: unknown, nextLoad: (url: string, context: unknown) => Loaded): Loaded;
  }): void;
}

/** Gives the source to run in place of a file's own, or `undefined`. */
export type Rewrite = (location: string, source: unknown) => string | undefined;

const NODE_LOADER = "node:internal/modules/esm/load";

/** Rewrites the ES modules that are loaded from now on. `isFirst` is true if no other code has run yet. */
export function rewriteEsModules(
  patches: Patch[],
  rewrite: Rewrite,
  { isFirst }: { isFirst: boolean },
): void {
  const { registerHooks } = Module as SyncHooks;
  if (registerHooks) {
    registerHooks({
      load(url, context, nextLoad) {
        const loaded = nextLoad(url, context);
        const source = rewrite(url, loaded.source);
        return source === undefined ? loaded : { ...loaded, source };
      },
    });
  } else if (isFirst && !hasLoaderFlag()) {
    rewriteAsRead(patches, rewrite);
    beforeFirstLoader(() => rewriteInLoaderThread(patches));
  } else {
    rewriteInLoaderThread(patches);
  }
}

/**
 * Before Node 22.15, public hooks need a thread, which doubles start-up and slows every import. So on those
 * releases, whose loader no longer changes, the source is rewritten as the loader reads the file.
 */
function rewriteAsRead(patches: Patch[], rewrite: Rewrite): void {
  function rewriting(original: (...args: unknown[]) => unknown) {
    return function wrapper(path: unknown, ...rest: unknown[]): unknown {
      const read = original(path, ...rest);
      const isTarget = path instanceof URL && mayRewrite(patches, path.href);
      if (!isTarget || !isCalledFrom(wrapper, NODE_LOADER)) return read;
      const rewritten = (source: unknown) => rewrite(path.href, source) ?? source;
      return read instanceof Promise ? read.then(rewritten) : rewritten(read);
    };
  }
  wrapMethod(fs.promises, "readFile", rewriting);
  wrapMethod(fs, "readFileSync", rewriting);
}

/** Once a program has a loader of its own, such as tsx, all files are read in the loader thread. */
function rewriteInLoaderThread(patches: Patch[]): void {
  const data: Target[] = patches.map(({ apply: _, ...target }) => target);
  Module.register(new URL("./loader.js", import.meta.url), { data });
}

function beforeFirstLoader(prepare: () => void): void {
  let hasLoader = false;
  wrapMethod(Module, "register", (original) => (...args: unknown[]) => {
    const isFirstLoader = !hasLoader;
    hasLoader = true;
    if (isFirstLoader) prepare();
    return original(...args);
  });
}

function hasLoaderFlag(): boolean {
  return /--(experimental[-_])?loader\b/.test([...process.execArgv, process.env.NODE_OPTIONS].join(" "));
}
