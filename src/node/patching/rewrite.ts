import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { attempt } from "../../base/attempt.ts";
import { noteOwnFile } from "./bundle-seen.ts";
import type { InBundle } from "./landmarks.ts";
import { rewriteBundle } from "./rewrite-bundle.ts";

/** The part of a patch that finds its module. Plain data, so that it can be sent to Node's loader thread. */
export interface Target {
  packages: string[];
  /** Tested against the path inside the package. */
  file: RegExp;
  /** What the source must contain. An SDK that has changed shape is left alone, and replay refuses it. */
  shape: RegExp[];
  /** The top-level names that the patch reads or replaces. */
  names: string[];
  /** How to find those names in a bundle that was built without Retake's plugin. */
  inBundle?: InBundle | undefined;
}

/**
 * The global list onto which a rewritten module pushes its top-level names. A module that was rewritten at build
 * time may run before Retake has loaded, or without it.
 */
export const RECEIVER = "retake.modules";

/** Names a patch in a bundle, which another version of Retake may have built. */
export function idOf({ packages, file, names }: Target): string {
  return `${packages[0]} ${file.source.replace(/\W/g, "")} ${names.join()}`;
}

const IN_PACKAGE = /^(.*\/node_modules\/(?:@[^/]+\/)?[^/]+)\/(.+)$/;
const packageNames = new Map<string, string | undefined>();

/** The targets whose package and file pattern match this path or file URL. */
export function targetsAt<Found extends Target>(targets: Found[], location: string): Found[] {
  if (!location.includes("node_modules")) return [];
  const path = location.startsWith("file:") ? fileURLToPath(location) : location;
  const [, root, file] = IN_PACKAGE.exec(path.replaceAll("\\", "/")) ?? [];
  if (root === undefined || file === undefined) return [];
  return targets.filter((target) => target.file.test(file) && target.packages.includes(packageName(root)));
}

export function hasShape(target: Target, source: string): boolean {
  return target.shape.every((pattern) => pattern.test(source));
}

/** Whether the file is a patch's module, or may be a bundle that holds one. */
export function mayRewrite(targets: Target[], location: string): boolean {
  return mayBeBundle(location) || targetsAt(targets, location).length > 0;
}

/** The source to run in place of a file's own, or `undefined`. `onBundle` is told of the patches found in a bundle. */
export function rewrite(
  targets: Target[],
  location: string,
  source: unknown,
  onBundle: (found: number[]) => void,
): string | undefined {
  if (!source || !mayRewrite(targets, location)) return undefined;
  const text = typeof source === "string" ? source : new TextDecoder().decode(source as Uint8Array);
  if (!mayBeBundle(location)) return rewriteModule(targets, location, text);
  noteOwnFile(location, text);
  const hasPlugin = text.includes(RECEIVER);
  const sought = targets.map((target) =>
    hasPlugin && text.includes(idOf(target)) ? undefined : target.inBundle,
  );
  const bundle = attempt(() => rewriteBundle(sought, text));
  if (bundle) onBundle(bundle.found);
  return bundle?.source;
}

function mayBeBundle(location: string): boolean {
  return /\.[cm]?js(\?|$)/.test(location) && !/[\\/]node_modules[\\/]/.test(location);
}

/**
 * The module's source with a line added for each patch that fits, or `undefined` if none does.
 * Nothing above the added lines moves, so stack traces and source maps still hold.
 */
export function rewriteModule(targets: Target[], location: string, text: string): string | undefined {
  const candidates = targetsAt(targets, location);
  const fitting = candidates.filter((target) => hasShape(target, text));
  if (fitting.length === 0 || text.includes(RECEIVER)) return undefined;
  const added = fitting.map((target) => exposeNames(target, text)).join("");
  const end = endOfTopLevel(text);
  return text.slice(0, end) + added + text.slice(end);
}

/** tsx wraps a module that it has compiled to CommonJS in a function, outside which its names are unknown. */
function endOfTopLevel(source: string): number {
  const isWrapped = /^__filename="[^\n]*";\(\(\)=>\{/.test(source);
  return isWrapped ? source.lastIndexOf("\n})()") : source.length;
}

function exposeNames(target: Target, source: string): string {
  const bindings = target.names.map((name) => {
    // Compilers reject an assignment to an import or a constant, even one that never runs.
    const isAssignable = new RegExp(`function ${name}\\(`).test(source);
    const setter = isAssignable ? `, set(value) { ${name} = value; }` : "";
    return `${name}: { get: () => typeof ${name} === "undefined" ? undefined : ${name}${setter} }`;
  });
  const exported = 'typeof exports === "object" ? exports : undefined';
  const entry = `[${JSON.stringify(idOf(target))}, { ${bindings.join(", ")} }, ${exported}]`;
  return `\n;(globalThis[Symbol.for("${RECEIVER}")] ??= []).push(${entry});`;
}

/** The name comes from the manifest, since a package installed under an alias has another folder name. */
function packageName(root: string): string {
  if (!packageNames.has(root)) {
    try {
      packageNames.set(root, JSON.parse(readFileSync(`${root}/package.json`, "utf8")).name);
    } catch {
      packageNames.set(root, undefined);
    }
  }
  return packageNames.get(root) ?? "";
}
