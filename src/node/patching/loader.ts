// Runs in Node's loader thread, on versions without `module.registerHooks`. Built as a file of its own.
import type { InitializeHook, LoadHook } from "node:module";
import { rewrite, type Target } from "./rewrite.ts";

let targets: Target[] = [];

export const initialize: InitializeHook<Target[]> = (data) => {
  targets = data;
};

export const load: LoadHook = async (url, context, nextLoad) => {
  const loaded = await nextLoad(url, context);
  const source = rewrite(targets, url, loaded.source);
  return source === undefined ? loaded : { ...loaded, source };
};
