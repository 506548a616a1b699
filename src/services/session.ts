import { isConversational, replyMessages } from "../analysis/model-call.ts";
import type { OpenedRun } from "../analysis/options.ts";
import { isDamage, scanSteps } from "../analysis/scanner.ts";
import type { RunSummary } from "../analysis/types.ts";
import { sameJson } from "../analysis/values.ts";
import { RetakeError } from "../base/errors.ts";
import { allRuns } from "../storage/catalog/pages.ts";
import type { RunStore } from "../storage/run-store.ts";
import type { Message } from "../tape/messages.ts";
import { withLazyBlobs, withStoredRun } from "./runs.ts";

/** A session, read as one conversation across its runs. */

export interface SessionTurn
  extends Pick<RunSummary, "createdAt" | "status" | "user" | "request" | "scores" | "error" | "totals"> {
  run: string;
  /** What this run added to the conversation. Long base64 content appears as `<blob:HASH>`. */
  messages: Message[];
  /** Its forks. They have its labels, and are no turns. */
  forks: string[];
}

export interface Session {
  session: string;
  /** Oldest first. */
  turns: SessionTurn[];
}

/** `forms` is the session's id, and then what it may have been stored as. */
export async function readSession(store: RunStore, forms: readonly string[]): Promise<Session> {
  const [session = ""] = forms;
  const runs: RunSummary[] = [];
  for await (const run of allRuns(store.catalog, { session: forms })) runs.push(run);
  runs.reverse();

  const turns = new Map<string, SessionTurn>();
  let unanswered: Message[] = [];
  for (const { id, forkedFrom, createdAt, status, user, request, scores, error, totals } of runs) {
    if (forkedFrom) {
      turns.get(forkedFrom.run)?.forks.push(id);
      continue;
    }
    const added = await withStoredRun(store, id, (run) => addedMessages(withLazyBlobs(run)));
    // A question that got no answer stays in the history, before the next one.
    const isRepeated =
      added.length > unanswered.length && unanswered.every((one, at) => sameJson(one, added[at]));
    const messages = isRepeated && isInput(added[unanswered.length]) ? added.slice(unanswered.length) : added;
    unanswered = sinceLastReply(added);
    turns.set(id, { run: id, createdAt, status, user, request, scores, error, totals, messages, forks: [] });
  }
  if (turns.size > 0) return { session, turns: [...turns.values()] };
  throw new RetakeError("unknown_run", `There is no session ${JSON.stringify(session)}`, {
    hint: "`retake show RUN` names a run's session. It is set by label(), or by `requests.session` in retake.config.json.",
  });
}

/** The run's inputs and replies, without the history that it was given, system prompts or sub-agents. */
function addedMessages({ tape, options }: OpenedRun): Message[] {
  const messages: Message[] = [];
  try {
    for (const { view, call } of scanSteps(tape, options)) {
      if (!call || !isConversational(call) || view.parent !== null) continue;
      const added = sinceLastReply(call.changes.edits.flatMap((edit) => edit.added));
      // A second conversation of the run, such as one that makes a title, may start from the same question.
      const isShown = (message: Message) =>
        call.changes.previous === null && messages.some((shown) => sameJson(shown, message));
      messages.push(...added.filter((message) => !isShown(message)), ...replyMessages(call.reply));
    }
  } catch (error) {
    if (!isDamage(error)) throw error;
  }
  return messages;
}

function sinceLastReply(messages: Message[]): Message[] {
  return messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1).filter(isInput);
}

function isInput(message: Message | undefined): boolean {
  return message?.role === "user" || message?.role === "tool";
}
