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
import type { Session } from "./state.ts";
import { switchTo } from "./turn.ts";

/** One conversation. It does one thing at a time: make an agent for each concurrent conversation. */
export interface Agent {
  readonly sessionId: string;
  /** The messages of the runs that succeeded. */
  readonly history: AgentMessage[];
  readonly breakerState: BreakerState;
  /** Answers the input, or rejects with an `AgentError`. */
  run(input: string | readonly UserPart[], options?: { signal?: AbortSignal }): Promise<AgentResult>;
  /** Compacts the history now. Resolves to whether that saved anything. */
  compact(options?: { instructions?: string; signal?: AbortSignal }): Promise<boolean>;
  /** Makes another model the primary, from the next turn on. */
  switchModel(model: LanguageModel): void;
  /** Takes one of the fallbacks out of the chain, or puts it back. */
  setAvailable(fallback: LanguageModel, available: boolean): void;
  /** Forgets the history and what the breaker and detectors know, and resets the observers. */
  reset(): void;
}

export function createAgent<Schemas>(options: AgentOptions<Schemas>): Agent {
  const config = resolveOptions(options);
  let id: string | undefined;
  const session: Session = {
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
    serving: config.model,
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
    // A signal of our own, since each parallel tool listens to it and Node warns at eleven listeners.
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

  function resetManagers(): void {
    for (const manager of [session.breaker, session.loops, session.convergence]) manager.reset();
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
        if (config.resetEachRun) resetManagers();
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
      resetManagers();
      resetObservers(session);
    },
  };
}
