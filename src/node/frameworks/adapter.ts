import { activeRun, type GatedCall, host } from "../../sdk/host.ts";

export type ToolCall = Omit<GatedCall, "kind" | "via">;

/** One SDK's way to the gate. `via` is its name on the tape. */
export class Adapter {
  readonly via: string;

  constructor(via: string) {
    this.via = via;
  }

  get isReady(): boolean {
    return host.adapters.has(this.via);
  }

  /** Says that this SDK's tools now pass the gate. Replay refuses a tape that needs an adapter that has not. */
  ready(): void {
    host.adapters.add(this.via);
  }

  tool<Result>(call: ToolCall, execute: () => Result): Result {
    return this.#cross({ ...call, kind: "tool", via: this.via }, execute);
  }

  /**
   * For an SDK that is particular about a result's form. `restore` gets what did not come from `execute`: a
   * recorded result, or the bare value that a fork or a policy answered with.
   */
  async restoringTool<Result>(
    call: ToolCall,
    execute: () => Result | Promise<Result>,
    restore: (value: unknown) => Result,
  ): Promise<Result> {
    let isLive = false;
    const result = await this.tool(call, () => {
      isLive = true;
      return execute();
    });
    return isLive ? result : restore(result);
  }

  effect<Result>(call: ToolCall, execute: () => Result): Result {
    return this.#cross({ ...call, kind: "effect", via: this.via }, execute);
  }

  /**
   * Notes that the SDK dealt with calls to these tools without running them. The note lets replay hand such
   * calls over, so it is never written for a tool that could run without passing the gate.
   */
  account(tools: string[], reason: string): void {
    if (tools.length === 0 || !this.isReady) return;
    activeRun()?.annotate({ type: "accounted", tools: [...new Set(tools)], via: this.via, reason });
  }

  #cross<Result>(call: GatedCall, execute: () => Result): Result {
    const run = activeRun();
    return run ? run.call(call, execute) : execute();
  }
}

export const REASON = {
  approval: "needs approval",
  handoff: "handoff",
  invalid: "invalid arguments",
  notRun: "not run by the SDK",
  output: "structured output",
  unknown: "unknown tool",
} as const;
