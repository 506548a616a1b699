import { RetakeError } from "../base/errors.ts";
import { canonicalJson } from "../base/json.ts";
import type { TraceChange } from "../services/snapshots/compare-traces.ts";
import { fileFor, HOW_TO_UPDATE } from "../services/snapshots/files.ts";
import {
  checkSnapshot,
  type SnapshotOptions,
  type SnapshotResult,
  traceFunction,
} from "../services/snapshots/tool-snapshot.ts";
import { readToolTrace, type ToolTrace, type TraceOptions } from "../services/snapshots/tool-trace.ts";
import { Store, type StoreOption } from "../storage/store.ts";
import { callerOf } from "./caller.ts";

const EXTENSION = ".json";

/**
 * Thrown by `assertToolSnapshot` when a trace differs from its snapshot in a way that fails.
 *
 * @example
 * try {
 *   assertToolSnapshot(trace, "late order");
 * } catch (error) {
 *   if (error instanceof ToolSnapshotMismatch) console.table(error.changes);
 *   throw error;
 * }
 */
export class ToolSnapshotMismatch extends Error {
  override readonly name = "ToolSnapshotMismatch";
  readonly status: SnapshotResult["status"];
  readonly changes: TraceChange[];

  constructor(result: SnapshotResult) {
    super(describeMismatch(result));
    this.status = result.status;
    this.changes = result.changes;
  }
}

/**
 * Lists the tool calls of a function, which really runs, or of a stored run or a tape. An error that the function
 * throws goes in the trace's `error`.
 *
 * @example
 * const trace = await traceTools(() => handle("A1"));
 * expect(trace.tools.map(({ name }) => name)).toEqual(["lookup", "refund"]);
 *
 * @throws {RetakeError} If the run cannot be found or read, or a function is traced inside a recording or replay.
 */
export async function traceTools(
  source: string | (() => unknown),
  options: TraceOptions & StoreOption = {},
): Promise<ToolTrace> {
  return typeof source === "string"
    ? readToolTrace(new Store(options), source, options)
    : traceFunction(source, options);
}

/**
 * Compares a trace with a snapshot, which is written if there is none. `name` is the snapshot's name in `__tapes__`
 * beside the test file, or a path that ends in `.json`.
 *
 * @example
 * test("looks the order up", async () => {
 *   assertToolSnapshot(await traceTools(() => handle("A1")), "late order");
 * });
 *
 * @throws {ToolSnapshotMismatch} If the status of the comparison is one of `failOn`.
 * @throws {RetakeError} If an argument is not valid, the file is not a snapshot, or it is missing in CI.
 */
export function assertToolSnapshot(
  trace: ToolTrace,
  name: string,
  options: SnapshotOptions = {},
): SnapshotResult {
  const { result, passed } = checkSnapshot(
    trace,
    fileFor(name, EXTENSION, callerOf(assertToolSnapshot)),
    options,
  );
  if (!passed) throw new ToolSnapshotMismatch(result);
  return result;
}

/** The part of a matcher's `this` that Vitest and Jest have in common. */
interface MatcherContext {
  isNot?: boolean | undefined;
  testPath?: string | undefined;
  currentTestName?: string | undefined;
}

const matchedPaths = new Set<string>();

/**
 * Matchers for `expect.extend` in Vitest and Jest.
 *
 * @example
 * expect.extend(matchers);
 *
 * test("looks the order up", async () => {
 *   expect(await traceTools(() => handle("A1"))).toMatchToolSnapshot();
 * });
 */
export const matchers = {
  /**
   * As `assertToolSnapshot`. The snapshot is named after its test, unless it is given a `name`.
   *
   * @throws {RetakeError} If it is used with `not`, and wherever `assertToolSnapshot` throws one.
   */
  toMatchToolSnapshot(
    this: MatcherContext,
    trace: ToolTrace,
    options: SnapshotOptions & { name?: string } = {},
  ) {
    if (this.isNot) throw new RetakeError("bad_usage", "toMatchToolSnapshot cannot be used with `not`");
    const path = fileFor(options.name ?? this.currentTestName ?? "", EXTENSION, this.testPath);
    const advice = matchedPaths.has(path) ? "\nA second snapshot in one test needs its own { name }." : "";
    matchedPaths.add(path);
    const { result, passed } = checkSnapshot(trace, path, options);
    return {
      pass: passed,
      message: (): string => (passed ? result.status : describeMismatch(result) + advice),
    };
  },
};

function describeMismatch({ status, changes, path }: SnapshotResult): string {
  const lines = changes.map(
    ({ path, from, to }) => `${path}\n- ${canonicalJson(from)}\n+ ${canonicalJson(to)}`,
  );
  return [`${status}: the tool calls differ from ${path}`, ...lines, HOW_TO_UPDATE].join("\n");
}
