import Module from "node:module";
import { applyPatch, type Bindings, type Patch, scopeOf } from "./patch.ts";
import { RECEIVER, rewrite, type Target } from "./rewrite.ts";

interface Loaded {
  source?: unknown;
}

/** What Node's types for version 20 leave out. */
interface ModuleInternals {
  registerHooks?(hooks: {
    load(url: string, context: unknown, nextLoad: (url: string, context: unknown) => Loaded): Loaded;
  }): void;
  prototype: { _compile(source: string, path: string, ...rest: unknown[]): unknown };
}

const internals = Module as unknown as ModuleInternals;

export function hasModuleHooks(): boolean {
  return Symbol.for(RECEIVER) in globalThis;
}

/** Applies each patch to its module, whenever that is loaded from now on. */
export function patchOnLoad(patches: Patch[]): void {
  Object.defineProperty(globalThis, Symbol.for(RECEIVER), {
    value(index: number, bindings: Bindings, exported?: Record<string, unknown>) {
      const patch = patches[index];
      if (patch) applyPatch(patch, scopeOf(bindings, exported));
    },
  });

  const compile = internals.prototype._compile;
  internals.prototype._compile = function (source, path, ...rest) {
    return compile.call(this, rewrite(patches, path, source) ?? source, path, ...rest);
  };

  if (internals.registerHooks) {
    internals.registerHooks({
      load(url, context, nextLoad) {
        const loaded = nextLoad(url, context);
        const source = rewrite(patches, url, loaded.source);
        return source === undefined ? loaded : { ...loaded, source };
      },
    });
  } else {
    const data: Target[] = patches.map(({ apply: _, ...target }) => target);
    Module.register(new URL("./loader.js", import.meta.url), { data });
  }
}
