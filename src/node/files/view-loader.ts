// Runs in Node's loader thread: see `imports.ts`. Built as a file of its own.
import { existsSync, readFileSync } from "node:fs";
import type { InitializeHook, LoadHook, ResolveHook } from "node:module";
import { fileURLToPath } from "node:url";
import type { LoaderData } from "./imports.ts";
import { locate } from "./view/calls.ts";
import { Overlay } from "./view/overlay.ts";

/** A process that uses the library may have several. The newest is first. */
const views: { dir: string; overlay: Overlay }[] = [];

export const initialize: InitializeHook<LoaderData> = ({ dir, folders }) => {
  views.unshift({ dir, overlay: new Overlay(dir, folders) });
};

export const resolve: ResolveHook = async (specifier, context, nextResolve) => {
  try {
    return await nextResolve(specifier, context);
  } catch (error) {
    const isPath = /^(\.{0,2}\/|file:)/.test(specifier) && URL.canParse(specifier, context.parentURL);
    const url = isPath ? new URL(specifier, context.parentURL).href : "";
    if (privateFileAt(url) === undefined) throw error;
    return { url, shortCircuit: true };
  }
};

export const load: LoadHook = (url, context, nextLoad) => {
  const file = privateFileAt(url);
  // Node's own `load` reads the file only where it is given no source.
  return nextLoad(url, file ? ({ ...context, source: readFileSync(file) } as typeof context) : context);
};

function privateFileAt(url: string): string | undefined {
  // A run's scratch folder goes when the run ends.
  const overlay = views.find(({ dir }) => existsSync(dir))?.overlay;
  if (!overlay || !url.startsWith("file:")) return undefined;
  const path = fileURLToPath(url);
  const file = overlay.journal.transaction(() => (overlay.isReleased ? path : locate(overlay, path)));
  return file === path ? undefined : file;
}
