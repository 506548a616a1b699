import { realpathSync } from "node:fs";
import { dirname, relative, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { CHUNK_LOADER, namingOf, noteOwnFile, runsChunks } from "./patching/bundle-seen.ts";

/**
 * Names the place in application code that read the clock or asked for randomness. A name holds the file and
 * function but no line, so it survives edits elsewhere. Changing these rules changes `rules.clock`.
 */

const FRAMES = 8;
const LOADING_FRAMES = 16;

/** Packages whose timeouts, retries and logs keep the real clock. */
const SDK =
  /^(retake|next|ai|openai|langchain|langsmith|langfuse|undici|axios|ws|tsx|p-retry|p-queue|retry|posthog-node|pino|winston|debug|@(ai-sdk|anthropic-ai|openai|google|langchain|mastra|modelcontextprotocol|opentelemetry|aws-sdk|smithy|langfuse|sentry|mswjs|vitest|jest)\/.*)$/;

/** SDKs whose ids reach statements and responses. Their randomness is served, and so is the time in their ids. */
const FRAMEWORK = /^(ai|langchain|@(ai-sdk|langchain|mastra)\/.*)$/;
/** A checkpointer reads the clock only for what it stores. */
const IN_CHECKPOINTER = /[\\/]@langchain[\\/]langgraph-checkpoint/;
/** The `uuid` package, or a framework's copy of it. */
const IN_UUID = /[\\/]uuid[\\/]/;

const WRAPS_OTHERS = /^(retake|dd-trace|newrelic|@(opentelemetry|sentry)\/.*)$/;

type Owner = { kind: "app"; file: string } | { kind: "sdk" | "package"; name: string } | { kind: "node" };

/**
 * How far from application code a call may be, and still be recorded. `timer`: the application makes the call
 * itself. `clock`: it may also call through a utility package. `random`: it may call through an SDK too.
 */
export type Reach = "timer" | "clock" | "random";

/** Node's modules that only forward a call: `promisify`, the `getRandomValues` of `node:crypto`, `console.time`. */
const RELAYS = new Set([
  "node:internal/util",
  "node:crypto",
  "node:internal/console/constructor",
  "node:internal/util/debuglog",
]);

/** Next.js wraps the clock and every source of randomness. */
const NEXT_RELAY =
  /\/next\/dist\/server\/node-environment-extensions\/(date|random|web-crypto|node-crypto)\.js$/;

/** Next.js has the main script, but only hosts the application. */
const IN_NEXT = /[\\/]node_modules[\\/]next[\\/]/;
/** Turbopack names a chunk after the folder that holds all of its modules. */
const NEXT_CHUNK = /[\\/]chunks[\\/](ssr[\\/])?node_modules_next_[^\\/]+$/;
const MINIFIED_NAME = /^[\w$]{1,3}$/;
const IN_PACKAGE = /.*\/node_modules\/((?:@[^/]+\/)?[^/]+)(.*)/;

const ownFolder = dirname(fileURLToPath(import.meta.url)) + sep;
const projectFolder = process.cwd();
const owners = new Map<string, Owner>();
let mainScript: string | null | undefined;
let launchedPackage: string | undefined;

/** The installed package that holds the main script, as with a coding agent's command. */
export function packageOfMainScript(): string | undefined {
  const path = mainScriptPath() ?? "";
  return IN_NEXT.test(path) ? undefined : IN_PACKAGE.exec(path.replaceAll(sep, "/"))?.[1];
}

/** Counts this package as application code, with those named after it, such as `NAME-core`. Call it before any of it runs. */
export function setLaunchedPackage(name: string | undefined): void {
  launchedPackage = name;
}

/** `undefined` where the caller of `wrapper` is not application code. */
export function callSite(wrapper: (...args: never[]) => unknown, reach: Reach): string | undefined {
  // Fast path: the first frame decides most calls, and is much cheaper to capture than eight.
  let [first] = frames(wrapper, 1);
  if (first && isNextRelay(first)) first = frames(wrapper, 3).find((frame) => !isNextRelay(frame));
  const direct = first && ownerOf(first);
  if (first && direct?.kind === "app") return siteName(first, direct.file) + chunkMark(wrapper, reach);
  if (reach === "timer" || direct?.kind === "node") return undefined;
  const isStamp = reach === "clock" && first !== undefined && stampsValue(first);
  if (direct?.kind === "sdk" && reach === "clock" && !isStamp) return undefined;

  const stack = frames(wrapper, FRAMES);
  for (const frame of stack) {
    // An async frame is only waiting for this code; it did not call it.
    if (frame.isAsync()) break;
    const owner = ownerOf(frame);
    if (owner?.kind === "sdk" && reach === "clock") return isStamp ? frameworkSite(stack) : undefined;
    if (owner?.kind !== "app") continue;
    // Each package has a site of its own, so one that is absent on replay does not shift the values of the others.
    const name = siteName(frame, owner.file) + chunkMark(wrapper, reach);
    return direct && "name" in direct ? `${name} via ${direct.name}` : name;
  }
  // An id library may fill its pool during an SDK's call, and later give the application ids from that pool.
  if (reach !== "random") return undefined;
  return direct?.kind === "package" ? `via ${direct.name}` : frameworkSite(stack);
}

/** Whether the time that this frame reads goes into an id or a checkpoint, and not into a timeout. */
function stampsValue(frame: NodeJS.CallSite): boolean {
  const file = frame.getFileName() ?? "";
  return IN_UUID.test(file) || IN_CHECKPOINTER.test(file) || frame.getFunctionName() === "createCheckpoint";
}

/** Names the function that wants the id, so that the ids of a trace do not shift those of checkpoints. */
function frameworkSite(stack: NodeJS.CallSite[]): string | undefined {
  const caller = stack.find((frame) => ownerOf(frame) && !IN_UUID.test(frame.getFileName() ?? ""));
  const owner = caller && ownerOf(caller);
  if (!caller || owner?.kind !== "sdk" || !FRAMEWORK.test(owner.name)) return undefined;
  return `${siteName(caller, owner.name)} (framework)`;
}

/** The installed package whose code called `wrapper`. */
export function callerPackage(wrapper: (...args: never[]) => unknown): string | undefined {
  const [first] = frames(wrapper, 1);
  const owner = first && ownerOf(first);
  return owner?.kind === "package" ? owner.name : undefined;
}

/** Whether code in `file` called `wrapper`, perhaps through other wrappers, such as a tracer's. */
export function isCalledFrom(wrapper: (...args: never[]) => unknown, file: string): boolean {
  return frames(wrapper, FRAMES).some((frame) => frame.getFileName() === file);
}

/** The files of the code that called `wrapper`, nearest first. */
export function callerFiles(wrapper: (...args: never[]) => unknown, limit = 2 * FRAMES): string[] {
  const files = frames(wrapper, limit).flatMap((frame) => frame.getFileName() ?? []);
  return files.map((file) => (file.startsWith("file:") ? fileURLToPath(file) : file));
}

/** The installed package whose code is running, such as a database driver. `undefined` for the application's. */
export function callingPackage(): string | undefined {
  for (const frame of frames(callingPackage, 3 * FRAMES)) {
    const owner = ownerOf(frame);
    if (owner?.kind === "app") return undefined;
    if (owner && "name" in owner && !WRAPS_OTHERS.test(owner.name)) return owner.name;
  }
  return undefined;
}

/** The files of the whole stack, nearest first, with the async functions that wait for it. */
export function stackFiles(): string[] {
  return callerFiles(stackFiles, 8 * FRAMES);
}

export function isOwnFile(path: string): boolean {
  return path.startsWith(ownFolder);
}

function siteName(frame: NodeJS.CallSite, file: string): string {
  // In evaluated code, V8 calls an anonymous function `eval`.
  const name = frame.getFunctionName()?.replace(/^eval$/, (own) => (frame.isEval() ? "" : own)) ?? "";
  if (MINIFIED_NAME.test(name)) return `${file}${namingOf(frame.getFileName() ?? "")}:${name}`;
  // V8 guesses a dotted name for an anonymous function from the code around it, which any edit may change.
  return `${file}:${name.includes(".") ? "" : name}`;
}

/**
 * Marks the sites that `engine/replay/other-build.ts` pairs across builds. A module may load in one request and not
 * in another, so the random values that it takes then are kept apart.
 */
function chunkMark(wrapper: (...args: never[]) => unknown, reach: Reach): string {
  if (reach === "timer" || !runsChunks()) return "";
  const isLoader = (frame: NodeJS.CallSite) =>
    !frame.isAsync() && CHUNK_LOADER.test(frame.getFileName() ?? "");
  return reach === "random" && frames(wrapper, LOADING_FRAMES).some(isLoader) ? " (loading)" : " (chunk)";
}

function frames(above: (...args: never[]) => unknown, limit: number): NodeJS.CallSite[] {
  const { prepareStackTrace, stackTraceLimit } = Error;
  const holder: { stack?: NodeJS.CallSite[] } = {};
  try {
    // Under `--frozen-intrinsics` an assignment would throw.
    Reflect.set(Error, "prepareStackTrace", (_error: Error, callSites: NodeJS.CallSite[]) => callSites);
    Reflect.set(Error, "stackTraceLimit", limit);
    Error.captureStackTrace(holder, above);
    return Array.isArray(holder.stack) ? holder.stack : [];
  } finally {
    Reflect.set(Error, "prepareStackTrace", prepareStackTrace);
    Reflect.set(Error, "stackTraceLimit", stackTraceLimit);
  }
}

/** `undefined` for a built-in such as `Array.from`, and for a relay. */
function ownerOf(frame: NodeJS.CallSite): Owner | undefined {
  const file = frame.getFileName() ?? evaluatedModuleOf(frame);
  if (!file || RELAYS.has(file) || isNextRelay(frame)) return undefined;
  const owner = owners.get(file) ?? classify(file);
  owners.set(file, owner);
  return owner;
}

/**
 * In development, webpack evaluates each module from a string, and Turbopack each one that was edited. Like any chunk,
 * that counts as the application's.
 */
function evaluatedModuleOf(frame: NodeJS.CallSite): string | undefined {
  const url = frame.getScriptNameOrSourceURL();
  if (url?.startsWith("file:") && runsChunks()) return url;
  if (!url?.startsWith("webpack-internal:")) return undefined;
  if (!owners.has(url) && !IN_NEXT.test(url)) owners.set(url, { kind: "app", file: url });
  noteOwnFile(url, "");
  return url;
}

function isNextRelay(frame: NodeJS.CallSite): boolean {
  const file = frame.getFileName();
  return !!file?.includes("node-environment-extensions") && NEXT_RELAY.test(file.replaceAll(sep, "/"));
}

function classify(file: string): Owner {
  if (file.startsWith("node:")) return { kind: "node" };
  const path = file.startsWith("file:") ? fileURLToPath(file) : file;
  // The main script has a fixed name, so that a copy of it under another name replays.
  if (path === mainScriptPath() && !IN_NEXT.test(path)) return { kind: "app", file: "<main>" };
  if (isOwnFile(path)) return { kind: "sdk", name: "retake" };

  const [, name, inside] = IN_PACKAGE.exec(path.replaceAll(sep, "/")) ?? [];
  if (launchedPackage && `${name}-`.startsWith(`${launchedPackage}-`))
    return { kind: "app", file: `${name}${inside}` };
  if (name) return { kind: SDK.test(name) ? "sdk" : "package", name };
  if (NEXT_CHUNK.test(path)) return { kind: "sdk", name: "next" };
  if (path.startsWith("[")) return { kind: "app", file: "<main>" };
  return { kind: "app", file: relative(projectFolder, path).replaceAll(sep, "/") };
}

function mainScriptPath(): string | null {
  // A worker learns its script only after the preload has run.
  if (!process.argv[1]) return null;
  if (mainScript === undefined) {
    try {
      mainScript = realpathSync(process.argv[1]);
    } catch {
      mainScript = null;
    }
  }
  return mainScript;
}
