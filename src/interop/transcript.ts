import { TRAILING_MESSAGES } from "../analysis/annotations.ts";
import { isConversational } from "../analysis/model-call.ts";
import { withBlobs } from "../analysis/options.ts";
import { type ScannedStep, scanSteps } from "../analysis/scanner.ts";
import { LACKS_TIMES } from "../analysis/started-at.ts";
import { isRecord } from "../base/json.ts";
import { recordsOf } from "../providers/fields.ts";
import type { Message } from "../tape/messages.ts";
import type { ExportSource } from "./format.ts";
import { LACKS_STEP_TIMES } from "./run-builder.ts";

/** A run as a linear history: each message appears once, at the first model call that received it. */

export interface TranscriptStep extends ScannedStep {
  /** The messages that are new in this call's request, without the previous reply that it resends. */
  fresh: Message[];
  /** The call's reply. `undefined` if it is empty, or if the call is not part of a conversation. */
  said: Message | undefined;
}

/** Every step in order, with images filled in, in bounded memory. */
export function* transcript({ tape, options }: ExportSource): Generator<TranscriptStep> {
  const replied = new Set<number | null>();
  for (const { view, call } of scanSteps(tape, options)) {
    if (!call || !isConversational(call)) {
      yield { view, call, fresh: [], said: undefined };
      continue;
    }
    const { previous, edits } = call.changes;
    const added = edits.flatMap((edit) => edit.added);
    const echo = replied.has(previous) ? added.findIndex(({ role }) => role === "assistant") : -1;
    const fresh = added.filter((_, index) => index !== echo);
    const { parts } = call.reply;
    const said: Message | undefined = parts.length > 0 ? { role: "assistant", parts } : undefined;
    if (said) replied.add(view.n);
    yield { view, call, ...withBlobs(tape, { fresh, said }, {}) };
  }
}

/** An import's last messages, which no model call saw, with the step of the sub-agent that they belong to. */
export function* trailingMessages({
  tape,
}: ExportSource): Generator<{ parent: number | null; messages: Message[] }> {
  if (!tape.header.origin) return;
  for (const event of tape.events()) {
    if (event.type !== "notice" || event.name !== TRAILING_MESSAGES || !isRecord(event.detail)) continue;
    const messages = recordsOf(event.detail.messages).map(
      ({ role, parts }) => ({ role, parts: recordsOf(parts) }) as Message,
    );
    yield { parent: event.step ?? null, messages: withBlobs(tape, messages, {}) };
  }
}

/** Epoch milliseconds of a moment of the run. `undefined` where its source had no times. */
export function timeAt({ tape: { header } }: ExportSource, ms: number): number | undefined {
  const lacks = header.origin?.lacks ?? [];
  const time = Date.parse(header.createdAt) + ms;
  const isKnown = !lacks.includes(LACKS_TIMES) && !lacks.includes(LACKS_STEP_TIMES);
  return isKnown && !Number.isNaN(new Date(time).getTime()) ? time : undefined;
}

export function isoTime(time: number | undefined): string | undefined {
  return time === undefined ? undefined : new Date(time).toISOString();
}
