import { usageOf } from "../../../providers/fields.ts";
import { countsIn } from "../../values.ts";
import { textAt } from "../attributes.ts";
import type { Attributes, Span } from "../span.ts";
import {
  type Conventional,
  errorIn,
  failureIn,
  fieldsIn,
  promptReport,
  reportOf,
  type Sender,
  withAttributes,
} from "./sender.ts";

const TOOL_RESULT = "codex.tool_result";

/** Codex traces its every function, in hundreds of spans a turn and in traces of their own. Few are about calls. */
export const codex: Sender = {
  sent: ({ source }) => /codex/i.test(textAt(source.resource, ["service.name"]) ?? ""),

  readSpan(span) {
    const fields = fieldsIn(span);
    const result = span.events.find(({ attributes }) => attributes.get("event.name") === TOOL_RESULT);
    const as = (kind: "detail" | "outcome"): Span => ({ ...span, report: { kind, event: span.name } });

    if (span.name === "session_task.turn")
      return withAttributes(span, { operation: "invoke_agent", agentName: "codex" });
    if (span.name === "try_run_sampling_request") return withAttributes(span, modelCall(span));
    if (span.name === "handle_responses" && "gen_ai.usage.input_tokens" in fields) {
      const reasoningTokens = fields["codex.usage.reasoning_output_tokens"];
      return withAttributes(as("detail"), { ...modelCall(span), reasoningTokens });
    }
    if (span.name === fields.tool_name && fields.call_id) return withAttributes(span, toolRun(span));
    if (result) return withAttributes({ ...as("outcome"), failure: failureIn(result) }, toolRun(result));

    // Rust's tracing library gives every span this attribute, so a namesake's spans are kept.
    const isInternal = "busy_ns" in fields;
    // This span links a request to the span with its usage.
    return isInternal && span.name !== "receiving_stream" ? undefined : span;
  },

  readRecord(record) {
    const fields = fieldsIn(record);
    switch (record.name) {
      case "codex.user_prompt":
        return promptReport(record);
      case "codex.api_request":
        if (!fields["error.message"]) return undefined;
        return reportOf(record, "outcome", modelCall(record), errorIn(record));
      case "codex.sse_event": {
        if (fields.input_token_count === undefined) return undefined;
        const counts = countsIn(fields);
        const usage = usageOf({
          inputTokens: counts.input_token_count,
          outputTokens: counts.output_token_count,
          cacheReadTokens: counts.cached_token_count,
          cacheWriteTokens: counts.cache_write_token_count,
          reasoningTokens: counts.reasoning_token_count,
        });
        return reportOf(record, "outcome", {
          ...modelCall(record),
          ...usage,
          serviceTier: fields.service_tier,
        });
      }
      case TOOL_RESULT: {
        const content = { toolArguments: fields.arguments, toolResult: fields.output };
        return reportOf(record, "outcome", { ...toolRun(record), ...content }, failureIn(record));
      }
      default:
        return undefined;
    }
  },
};

function modelCall({ attributes }: { attributes: Attributes }): Conventional {
  return { operation: "chat", requestModel: attributes.get("model") };
}

function toolRun({ attributes }: { attributes: Attributes }): Conventional {
  return {
    operation: "execute_tool",
    toolName: attributes.get("tool_name"),
    toolCallId: attributes.get("call_id"),
  };
}
