import { setMaxListeners } from "node:events";
import { RetakeError } from "../../base/errors.ts";
import { repeatableId } from "../repeatable.ts";
import { Breaker, type BreakerState } from "./breaker.ts";
import { compact } from "./compaction.ts";
import { ConvergenceDetector, LoopDetector } from "./detection.ts";
import type { AgentMessage, LanguageModel, UserPart } from "./language-model.ts";
import { type AgentResult, runLoop } from "./loop.ts";
import { resetObservers } from "./observers.ts";
import { type AgentOptions, checkModel, resolveOptions } from "./options.ts";
import type { AgentSession } from "./state.ts";
import { switchTo } from "./turn.ts";

/** One conversation. It runs one input at a time, so create an agent for each concurrent conversation. */
export interface Agent {
  readonly sessionId: string;
  /** The messages of the runs that succeeded. */
  readonly history: AgentMessage[];
  readonly breakerState: BreakerState;
  /**
   * Answers the input.
   * @throws {AgentError} If the run fails or is cancelled.
   * @throws {RetakeError} `bad_usage` if another run is in progress.
   */
  run(input: string | readonly UserPart[], options?: { signal?: AbortSignal }): Promise<AgentResult>;
  /** Compacts the history now. Resolves to whether that saved anything. */
  compact(options?: { instructions?: string; signal?: AbortSignal }): Promise<boolean>;
  /** Makes another model the primary, from the next turn on. */
  switchModel(model: LanguageModel): void;
  /** Takes one of the fallbacks out of the chain, or puts it back. */
  setAvailable(fallback: LanguageModel, available: boolean): void;
  /** Clears the history, and resets the breaker, the detectors and the observers. */
  reset(): void;
}

/**
 * Creates an agent that calls a model and its tools in a loop, with retries, fallbacks and compaction.
 *
 * @throws {RetakeError} `bad_usage` if an option is unknown or out of range, or a model or tool is malformed.
 * @example
 * import { openai } from "@ai-sdk/openai";
 * import { createAgent } from "retake/agent";
 *
 * const agent = createAgent({
 *   model: openai("gpt-4o-mini"),
 *   tools: { stock: { description: "Counts the items in stock", execute: () => 3 } },
 * });
 * const { text } = await agent.run("How many items are left?");
 */
export function createAgent<Schemas>(options: AgentOptions<Schemas>): Agent {
  const config = resolveOptions(options);
  let id: string | undefined;
  const session: AgentSession = {
    // Made on first use: an agent is often created before the recording that it runs in.
    get id() {
      id ??= repeatableId("session");
      return id;
    },
    config,
    breaker: new Breaker(config.model, config.fallbacks ?? [], config.breaker),
    loops: new LoopDetector(config.loops),
    convergence: new ConvergenceDetector(config.convergence),
    history: [...(config.history ?? [])],
    currentModel: config.model,
  };
  let busy = false;

  function checkIdle(): void {
    if (!busy) return;
    throw new RetakeError("bad_usage", `"${config.name}" is in the middle of a run`, {
      hint: "Await it first, or create an agent for each conversation.",
    });
  }

  async function exclusively<Result>(
    given: AbortSignal | undefined,
    work: (signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    checkIdle();
    // Each parallel tool listens to the signal, so it needs a higher listener limit than the caller's may have.
    const own = new AbortController();
    setMaxListeners(0, own.signal);
    const forward = () => own.abort(given?.reason);
    if (given?.aborted) forward();
    given?.addEventListener("abort", forward);
    busy = true;
    try {
      return await work(own.signal);
    } finally {
      busy = false;
      given?.removeEventListener("abort", forward);
    }
  }

  function resetBreakerAndDetectors(): void {
    for (const part of [session.breaker, session.loops, session.convergence]) part.reset();
  }

  return {
    get sessionId() {
      return session.id;
    },

    get history() {
      return [...session.history];
    },

    get breakerState() {
      return session.breaker.state;
    },

    run(input, { signal } = {}) {
      return exclusively(signal, (own) => {
        if (typeof input !== "string" && !Array.isArray(input)) {
          throw new RetakeError("bad_usage", "the input of a run must be a string or an array of parts");
        }
        if (config.resetEachRun) resetBreakerAndDetectors();
        return runLoop(
          session,
          typeof input === "string" ? [{ type: "text", text: input }] : [...input],
          own,
        );
      });
    },

    compact({ instructions, signal } = {}) {
      return exclusively(signal, async (own) => {
        if (session.history.length === 0) return false;
        const pass = await compact(
          { session, signal: own, messages: session.history },
          "manual",
          instructions,
        );
        return pass.saved;
      });
    },

    switchModel(model) {
      checkModel(model);
      session.breaker.primary = { model, strikes: 0 };
      session.breaker.reset();
      switchTo(session, model);
    },

    setAvailable(fallback, available) {
      if (available) session.breaker.unavailable.delete(fallback);
      else session.breaker.unavailable.add(fallback);
    },

    reset() {
      checkIdle();
      session.history = [];
      resetBreakerAndDetectors();
      resetObservers(config.observers);
    },
  };
}
