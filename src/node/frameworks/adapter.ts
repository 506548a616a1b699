import { isRecord } from "../../base/json.ts";
import { isPlainIterator } from "../../sdk/hooks/iterators.ts";
import { activeRun, type FunctionCall, host, runForCall } from "../../sdk/host.ts";

export type ToolCall = Omit<FunctionCall, "kind" | "via">;

/** Converts between the form in which an SDK passes a tool's result and the form that the tape holds. */
export interface ResultCodec<Result> {
  /** May throw a `FailedResult`. Without this method, the result is stored as it is. */
  store?(result: Result): unknown;
  /** Receives a stored result, or the bare value that a fork's `--result` or a policy supplied. */
  restore(stored: unknown): Result | Promise<Result>;
}

export interface UpdateCodec<Update> {
  store(update: Update): unknown;
  restore(stored: unknown): Update;
}

/** Marks a step as failed when its tool returned an error as a result. The SDK still receives that result. */
export class FailedResult extends Error {
  readonly failedResult: unknown;

  constructor(cause: Error | string, stored: unknown) {
    super(typeof cause === "string" ? cause : cause.message);
    this.name = typeof cause === "string" ? "ToolError" : cause.name;
    this.stack = typeof cause === "string" ? `${this.name}: ${cause}` : cause.stack;
    this.failedResult = stored;
  }
}

/** Turns one SDK's tool calls into steps. `via` is the SDK's name on the tape. */
export class Adapter {
  readonly via: string;

  constructor(via: string) {
    this.via = via;
  }

  get isReady(): boolean {
    return host.adapters.has(this.via);
  }

  /** Declares that this SDK's tools are now captured. Replay refuses a tape whose adapter is not ready. */
  ready(): void {
    host.adapters.add(this.via);
  }

  tool<Result>(call: ToolCall, execute: () => Result): Result {
    return this.#step({ ...call, kind: "tool", via: this.via }, execute);
  }

  effect<Result>(call: ToolCall, execute: () => Result): Result {
    return this.#step({ ...call, kind: "effect", via: this.via }, execute);
  }

  /** A tool step whose result needs converting. If the tool ran, the SDK receives its original result. */
  async convertedTool<Result>(
    call: ToolCall,
    execute: () => Result | Promise<Result>,
    codec: ResultCodec<Result>,
  ): Promise<Result> {
    if (!runForCall(call.name)) return execute();
    const result = new ConvertedResult(codec);
    try {
      return await result.restore(await this.tool(call, async () => result.store(await execute())));
    } catch (error) {
      return result.restoreFailure(error);
    }
  }

  /** Like `convertedTool`, for a tool that yields progress updates before it returns. */
  async *streamingTool<Update, Result>(
    call: ToolCall,
    execute: () => AsyncGenerator<Update, Result>,
    codec: ResultCodec<Result>,
    updates: UpdateCodec<Update>,
  ): AsyncGenerator<Update, Result> {
    if (!runForCall(call.name)) return yield* execute();
    const result = new ConvertedResult(codec);
    const liveUpdates: Update[] = [];

    function storeUpdate(update: Update): unknown {
      liveUpdates.push(update);
      return updates.store(update);
    }

    async function start(): Promise<unknown> {
      const source = execute();
      const first = await source.next();
      // Most calls yield nothing, and are stored as plain steps.
      if (first.done) return result.store(first.value);
      return (async function* () {
        return result.store(yield* mapYields(source, storeUpdate, first));
      })();
    }

    try {
      const stored: unknown = await this.tool(call, start);
      if (!isRecord(stored) || !(Symbol.asyncIterator in stored)) return await result.restore(stored);
      const restoreUpdate = (update: unknown) => liveUpdates.shift() ?? updates.restore(update);
      return await result.restore(yield* mapYields(stored as unknown as AsyncGenerator, restoreUpdate));
    } catch (error) {
      return await result.restoreFailure(error);
    }
  }

  /**
   * Notes on the tape that the SDK handled calls to these tools without running them. Replay serves a reply
   * that asks for a noted tool, so never note a tool that could run without being captured.
   */
  account(tools: string[], reason: string): void {
    if (tools.length === 0 || !this.isReady) return;
    activeRun()?.annotate({ type: "accounted", tools: [...new Set(tools)], via: this.via, reason });
  }

  /** Declares tools that the SDK will handle without running anything, so that a live model may ask for them. */
  offer(tools: string[]): void {
    for (const name of tools) if (!host.wrappedTools.has(name)) host.wrappedTools.set(name, {});
  }

  #step<Result>(call: FunctionCall, execute: () => Result): Result {
    const run = runForCall(call.name);
    return run ? run.call(call, execute) : execute();
  }
}

/** Applies a codec to one call, and keeps the original result if the tool ran. */
class ConvertedResult<Result> {
  readonly #codec: ResultCodec<Result>;
  #live: { result: Result } | undefined;

  constructor(codec: ResultCodec<Result>) {
    this.#codec = codec;
  }

  store(result: Result): unknown {
    // An iterator must be read through the step, or its values would not be recorded.
    if (isPlainIterator(result)) return result;
    this.#live = { result };
    return this.#codec.store ? this.#codec.store(result) : result;
  }

  restore(stored: unknown): Result | Promise<Result> {
    return this.#live ? this.#live.result : this.#codec.restore(stored);
  }

  /** Rethrows any error but a `FailedResult`, which is recognised by its field since a tape keeps no classes. */
  restoreFailure(error: unknown): Result | Promise<Result> {
    if (error instanceof Error && "failedResult" in error) return this.restore(error.failedResult);
    throw error;
  }
}

/** `yield*` with each value converted. `first` is a value that was already read from `source`. */
export async function* mapYields<From, To, Result>(
  source: AsyncGenerator<From, Result>,
  convert: (value: From) => To,
  first?: IteratorResult<From, Result>,
): AsyncGenerator<To, Result> {
  let next = first ?? (await source.next());
  try {
    for (; !next.done; next = await source.next()) yield convert(next.value);
    return next.value;
  } finally {
    if (!next.done) await source.return(undefined as Result);
  }
}

/** A copy without the fields that are `undefined`, which the tape would have to spell out. */
export function definedFields(fields: object): Record<string, unknown> {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined));
}

export const REASON = {
  approval: "needs approval",
  handoff: "handoff",
  invalid: "invalid arguments",
  notRun: "not run by the SDK",
  output: "structured output",
  unknown: "unknown tool",
} as const;
