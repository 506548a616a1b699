import type { Json } from "../../base/json.ts";
import { canonicalJson, isRecord } from "../../base/json.ts";
import { fieldsOf, stringOf, textParts } from "../../providers/fields.ts";
import type { Fields } from "../../providers/types.ts";
import { Conversation } from "../conversation.ts";
import type { Importer } from "../format.ts";
import type { Input } from "../input/input.ts";
import { commandOutcome, type ToolOutcome, toolError } from "../tool-outcomes.ts";
import { identityOf, metaOf, timeOf } from "../values.ts";
import { inheritedLines } from "./history.ts";
import { ENVELOPES, type Line, openingLine, readLine } from "./lines.ts";
import { Rollout } from "./rollout.ts";

/** The name of a thread's later file has the thread's id and then its own. */
const LATER_FILE = /[0-9a-f]{12}_[0-9a-f-]{36}$/;

/** Codex CLI rollouts. Content comes from `response_item` lines; `event_msg` lines repeat it, and add the usage. */
export const codex: Importer = {
  name: "codex",
  detect: ({ firstItem: line, sample }) =>
    (line?.has("payload") && ENVELOPES.has(line.value("type"))) ||
    line?.has("id", "timestamp", "instructions") ||
    sample.some((record) => record.value("record_type") === "state"),

  *read(input, companions) {
    const opening = openingLine(input);
    if (!opening) return;
    const session = opening.type === "session_meta" ? opening.payload : {};
    yield {
      identity: identityOfFile(input, opening, session),
      name: null,
      startedAt: timeOf(session.timestamp),
      meta: metaOf({
        sessionId: session.id,
        forkedFromId: session.forked_from_id,
        continuesId: fieldsOf(session.history_base).thread_id,
        cwd: session.cwd,
        version: session.cli_version,
        git: session.git,
      }),
      async build(run) {
        const conversation = new Conversation(run);
        conversation.readOutcome = outcomeOf;
        conversation.provider = stringOf(session.model_provider) || undefined;
        const instructions = fieldsOf(session.base_instructions).text ?? session.instructions;
        if (instructions) conversation.add({ role: "system", parts: textParts(instructions) });

        const rollout = new Rollout(conversation, session);
        const { lines, isWhole } = await inheritedLines(input, companions);
        for (const span of lines) rollout.inherit(readLine(span));
        if (!isWhole) run.lack("the history that it continues");
        // The run is named by its own first prompt, and not by one that it inherited.
        run.name = null;

        for (const span of input.items()) rollout.read(readLine(span));
        rollout.end();
        run.lack("tool definitions");
        run.name ??= input.stem;
      },
    };
  },
};

/** A thread that goes on in a second file keeps its id there, so that file is known by where and when it began. */
function identityOfFile(input: Input, opening: Line, session: Fields): string {
  const { id, history_base: base } = session;
  const isFirstFile =
    !isRecord(base) || (base.thread_id === session.forked_from_id && !LATER_FILE.test(input.stem));
  return isFirstFile ? stringOf(id) || canonicalJson(opening) : identityOf(id, base, opening.at);
}

/** Codex tells the model of a call that it could not make as "write_stdin failed: …", or the like. */
function outcomeOf(result: Json): ToolOutcome | undefined {
  const isRefusal =
    typeof result === "string" &&
    /^(\w+( verification)? failed[: ]|failed to |unsupported call: )/.test(result);
  return isRefusal ? toolError(result) : commandOutcome(result);
}
