import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

/** The part of a patch that finds its module. Plain data, so that it can be sent to Node's loader thread. */
export interface Target {
  packages: string[];
  /** Tested against the path inside the package. */
  file: RegExp;
  /** What the source must contain. An SDK that has changed shape is left alone, and replay refuses it. */
  shape: RegExp[];
  /** The top-level names that the patch reads or replaces. */
  names: string[];
}

/** The global through which a rewritten module exposes its top-level names. */
export const RECEIVER = "retake.receiveScope";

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

/**
 * The module's source with a line added for each patch that fits, or `undefined` if none does.
 * Nothing above the added lines moves, so stack traces and source maps still hold.
 */
export function rewrite(targets: Target[], location: string, source: unknown): string | undefined {
  const candidates = source ? targetsAt(targets, location) : [];
  if (candidates.length === 0) return undefined;
  const text = typeof source === "string" ? source : new TextDecoder().decode(source as Uint8Array);
  const fitting = candidates.filter((target) => hasShape(target, text));
  if (fitting.length === 0 || text.includes(RECEIVER)) return undefined;
  const added = fitting.map((target) => exposeNames(targets.indexOf(target), target, text)).join("");
  const end = endOfTopLevel(text);
  return text.slice(0, end) + added + text.slice(end);
}

/** tsx wraps a module that it has compiled to CommonJS in a function, outside which its names are unknown. */
function endOfTopLevel(source: string): number {
  const isWrapped = /^__filename="[^\n]*";\(\(\)=>\{/.test(source);
  return isWrapped ? source.lastIndexOf("\n})()") : source.length;
}

function exposeNames(index: number, target: Target, source: string): string {
  const bindings = target.names.map((name) => {
    // Compilers reject an assignment to an import or a constant, even one that never runs.
    const isAssignable = new RegExp(`function ${name}\\(`).test(source);
    const setter = isAssignable ? `, set(value) { ${name} = value; }` : "";
    return `${name}: { get: () => typeof ${name} === "undefined" ? undefined : ${name}${setter} }`;
  });
  const exported = 'typeof exports === "object" ? exports : undefined';
  return `\n;globalThis[Symbol.for("${RECEIVER}")]?.(${index}, { ${bindings.join(", ")} }, ${exported});`;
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
