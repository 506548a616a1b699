import type { Usage } from "../../tape/messages.ts";
import type { EmitOptions } from "../events/bus.ts";
import type { Breaker } from "./breaker.ts";
import type { ConvergenceDetector, LoopDetector } from "./detection.ts";
import type { AgentMessage, LanguageModel } from "./language-model.ts";
import type { Config } from "./options.ts";

/** What lasts from run to run. */
export interface Session {
  readonly id: string;
  readonly config: Config;
  readonly breaker: Breaker;
  readonly loops: LoopDetector;
  readonly convergence: ConvergenceDetector;
  history: AgentMessage[];
  /** The model that the last request went to. */
  serving: LanguageModel;
}

/** The answering of one input. */
export interface Run {
  readonly session: Session;
  readonly signal: AbortSignal;
  /** The ids that its envelopes carry. */
  readonly origin: EmitOptions;
  readonly usage: Usage;
  /** The history with this run's messages, which the session takes over if the run succeeds. */
  messages: AgentMessage[];
  /** The current turn, from 0. */
  turn: number;
  /** Turns whose model call succeeded. */
  totalTurns: number;
}
