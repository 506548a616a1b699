import Module from "node:module";
import { rewriteEsModules } from "./es-modules.ts";
import { applyPatch, type Bindings, type Patch, patchedModule } from "./patch.ts";
import { RECEIVER, rewrite } from "./rewrite.ts";

/** `_compile` is missing from Node's types. */
interface ModuleInternals {
  prototype: { _compile(source: string, path: string, ...rest: unknown[]): unknown };
}

const internals = Module as unknown as ModuleInternals;

export function hasModuleHooks(): boolean {
  return Symbol.for(RECEIVER) in globalThis;
}

/** Applies each patch to its module, whenever that is loaded from now on. */
export function patchOnLoad(patches: Patch[], { isFirst }: { isFirst: boolean }): void {
  Object.defineProperty(globalThis, Symbol.for(RECEIVER), {
    value(index: number, bindings: Bindings, exported?: Record<string, unknown>) {
      const patch = patches[index];
      if (patch) applyPatch(patch, patchedModule(bindings, exported));
    },
  });

  const compile = internals.prototype._compile;
  internals.prototype._compile = function (source, path, ...rest) {
    return compile.call(this, rewrite(patches, path, source) ?? source, path, ...rest);
  };

  rewriteEsModules(patches, { isFirst });
}
