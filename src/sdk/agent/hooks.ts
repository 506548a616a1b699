import type { Answer, Call, Hook, Verdict } from "../hooks/types.ts";
import type { EndReason } from "./errors.ts";

export interface AgentCall extends Call {
  sessionId: string;
  turn: number;
}

export interface Question {
  message: string;
  hook: string;
  call: Call;
}

export type CompactionTrigger = "auto" | "manual";

export interface CompactionAdvice {
  /** Cancels the compaction. Later hooks are not asked. */
  abort?: boolean;
  reason?: string;
  /** Passed to the compactor. The last hook that gives instructions wins. */
  instructions?: string;
  /** Passed to the compactor, together with the context of every other hook. */
  context?: readonly string[];
}

export interface HookEvents {
  runStart: { model: string; workingDirectory: string };
  runEnd: { reason: EndReason; totalTurns: number; totalTokens: number; durationSecs: number };
  beforeCompact: {
    trigger: CompactionTrigger;
    instructions?: string;
    messageCount: number;
    tokensBefore: number;
    contextWindow: number;
  };
  afterCompact: {
    trigger: CompactionTrigger;
    messagesCompacted: number;
    tokensSaved: number;
    tokensAfter: number;
    durationMs: number;
  };
}

type HookEvent<Name extends keyof HookEvents> = HookEvents[Name] & { sessionId: string };

/** A dispatch hook that also has callbacks for runs and compactions. */
export interface AgentHook extends Hook {
  before?(call: AgentCall): Answer<Verdict>;
  beforeCompact?(event: HookEvent<"beforeCompact">): Answer<CompactionAdvice>;
  /** These three are awaited but decide nothing, so their errors are only logged. */
  runStart?(event: HookEvent<"runStart">): unknown;
  runEnd?(event: HookEvent<"runEnd">): unknown;
  afterCompact?(event: HookEvent<"afterCompact">): unknown;
}
