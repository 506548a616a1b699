import type { LogRecord, Span } from "../span.ts";
import { claudeCode } from "./claude-code.ts";
import { codex } from "./codex.ts";
import { geminiCli } from "./gemini-cli.ts";
import { mlflow } from "./mlflow.ts";

const SENDERS = [claudeCode, mlflow, geminiCli, codex];

/** The span as the GenAI conventions would have it. `undefined` for one that is left out. */
export function conventionalSpan(span: Span): Span | undefined {
  const sender = SENDERS.find((each) => each.sent(span));
  return sender ? sender.readSpan(span) : span;
}

/** The report in a log record that one of these programs has its own event for. */
export function senderReport(record: LogRecord): Span | undefined {
  for (const sender of SENDERS) {
    const report = sender.readRecord?.(record);
    if (report) return report;
  }
  return undefined;
}
