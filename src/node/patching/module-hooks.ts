import Module from "node:module";
import { BundleReceiver } from "./bundle-receiver.ts";
import { type Rewrite, rewriteEsModules } from "./es-modules.ts";
import { applyPatch, type Bindings, type Patch, patchedModule } from "./patch.ts";
import { idOf, RECEIVER, rewrite } from "./rewrite.ts";
import { BUNDLE_RECEIVER } from "./rewrite-bundle.ts";

/** `_compile` is missing from Node's types. */
interface ModuleInternals {
  prototype: { _compile(source: string, path: string, ...rest: unknown[]): unknown };
}

const internals = Module as unknown as ModuleInternals;

/** What a rewritten module pushes onto the receiver. */
type Entry = [id: string, bindings: Bindings, exported?: Record<string, unknown>];

export function hasModuleHooks(): boolean {
  return BUNDLE_RECEIVER in globalThis;
}

/** Applies each patch to its module, whenever that is loaded from now on, or was rewritten at build time. */
export function patchOnLoad(patches: Patch[], { isFirst }: { isFirst: boolean }): void {
  const bundles = new BundleReceiver(patches);
  Object.defineProperty(globalThis, BUNDLE_RECEIVER, { value: bundles });
  receiveModules(patches);

  const rewriteFile: Rewrite = (location, source) =>
    rewrite(patches, location, source, (found) => bundles.found(found));
  const compile = internals.prototype._compile;
  internals.prototype._compile = function (source, path, ...rest) {
    return compile.call(this, rewriteFile(path, source) ?? source, path, ...rest);
  };

  rewriteEsModules(patches, rewriteFile, { isFirst });
}

function receiveModules(patches: Patch[]): void {
  function push([id, bindings, exported]: Entry): void {
    const patch = patches.find((one) => idOf(one) === id);
    if (patch) applyPatch(patch, patchedModule(bindings, exported));
  }
  const waiting: Entry[] = Reflect.get(globalThis, Symbol.for(RECEIVER)) ?? [];
  Object.defineProperty(globalThis, Symbol.for(RECEIVER), { value: { push }, enumerable: false });
  for (const entry of waiting) push(entry);
}
