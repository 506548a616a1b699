import type { Usage } from "../../tape/messages.ts";
import type { EmitOptions } from "../events/bus.ts";
import type { Breaker } from "./breaker.ts";
import type { ConvergenceDetector, LoopDetector } from "./detection.ts";
import type { AgentMessage, LanguageModel } from "./language-model.ts";
import type { Config } from "./options.ts";

/** An agent's state that is kept between runs. */
export interface AgentSession {
  readonly id: string;
  readonly config: Config;
  readonly breaker: Breaker;
  readonly loops: LoopDetector;
  readonly convergence: ConvergenceDetector;
  history: AgentMessage[];
  /** The model that the last request went to. */
  currentModel: LanguageModel;
}

/** The state of one call to `agent.run()`. */
export interface AgentRun {
  readonly session: AgentSession;
  readonly signal: AbortSignal;
  /** The ids that its envelopes carry. */
  readonly origin: EmitOptions;
  readonly usage: Usage;
  /** The history with this run's messages, which becomes the session's history if the run succeeds. */
  messages: AgentMessage[];
  /** The current turn, from 0. */
  turn: number;
  /** Turns whose model call succeeded. */
  totalTurns: number;
}
