import { stringOf } from "../../../providers/fields.ts";
import { anthropicUsage } from "../../../providers/usage.ts";
import { countsIn, metaOf } from "../../values.ts";
import { textAt } from "../attributes.ts";
import { NAMES } from "../names.ts";
import type { Attributes, Span } from "../span.ts";
import {
  type Conventional,
  errorIn,
  failureIn,
  fieldsIn,
  promptIn,
  promptReport,
  reportOf,
  type Sender,
  sessionTraceId,
  withAttributes,
} from "./sender.ts";

/** Claude Code, and so the Claude Agent SDK. */
export const claudeCode: Sender = {
  sent: ({ name }) => name.startsWith("claude_code."),

  readSpan(span) {
    const fields = fieldsIn(span);
    switch (span.name) {
      case "claude_code.interaction":
        return withAttributes(span, { operation: "invoke_agent", ...promptIn(fields.user_prompt) });
      case "claude_code.llm_request": {
        // A call outside a turn has a trace to itself, and its log record has none. Both go to the session's run.
        const session =
          fields["llm_request.context"] === "standalone" && !span.parentSpanId && fields["session.id"];
        const traceId = typeof session === "string" ? sessionTraceId(session) : span.traceId;
        return withAttributes({ ...span, traceId }, modelCall(span));
      }
      case "claude_code.tool":
        return withAttributes(span, { ...toolRun(span), ...toolContent(span) });
      case "claude_code.tool.execution": {
        // Only this child says whether the tool failed.
        const failure = span.failure ?? failureIn(span);
        return withAttributes(
          { ...span, failure, report: { kind: "detail", event: span.name } },
          toolRun(span),
        );
      }
      default:
        return span;
    }
  },

  readRecord(record) {
    const fields = fieldsIn(record);
    const names = [record.body, record.name].map(stringOf);
    switch (names.find((name) => name.startsWith("claude_code."))) {
      case "claude_code.user_prompt":
        return promptReport(record);
      case "claude_code.api_request":
        return reportOf(record, "outcome", modelCall(record));
      case "claude_code.api_error":
        return reportOf(
          record,
          "outcome",
          { ...modelCall(record), httpStatus: fields.status_code },
          errorIn(record),
        );
      case "claude_code.assistant_response":
        if (!promptIn(fields.response)) return undefined;
        return reportOf(record, "reply", { operation: "chat", output: [{ content: fields.response }] });
      case "claude_code.tool_result": {
        const toolArguments = fields.tool_input ?? fields.tool_parameters;
        return reportOf(record, "outcome", { ...toolRun(record), toolArguments }, failureIn(record));
      }
      default:
        return undefined;
    }
  },
};

/** The counts are Anthropic's own, so `input_tokens` leaves out the cached ones. */
function modelCall(holder: { attributes: Attributes }): Conventional {
  const fields = countsIn(fieldsIn(holder));
  const isForAnHour = fields.cache_ttl === "1h";
  const usage = anthropicUsage({
    input_tokens: fields.input_tokens,
    output_tokens: fields.output_tokens,
    cache_read_input_tokens: fields.cache_read_tokens,
    cache_creation_input_tokens: fields.cache_creation_tokens,
    cache_creation: {
      ephemeral_1h_input_tokens:
        fields.cache_creation_1h_tokens ?? (isForAnHour ? fields.cache_creation_tokens : 0),
    },
    speed: fields.speed === "normal" ? undefined : fields.speed,
  });
  return {
    operation: "chat",
    provider: textAt(holder.attributes, NAMES.provider) ?? "anthropic",
    requestModel: fields.model,
    finishReasons: fields.stop_reason,
    cost: fields.cost_usd,
    ...usage,
  };
}

function toolRun({ attributes }: { attributes: Attributes }): Conventional {
  return {
    operation: "execute_tool",
    toolName: attributes.get("tool_name"),
    toolCallId: attributes.get("tool_use_id"),
  };
}

/** A span has only the main argument of each tool. The log record has them all. */
function toolContent(span: Span): Conventional {
  const { tool_input, full_command: command, file_path, skill_name: skill, subagent_type } = fieldsIn(span);
  const args = metaOf({ command, file_path, skill, subagent_type });
  const output = span.events.find(({ name }) => name === "tool.output")?.attributes;
  return {
    toolArguments: tool_input ?? (Object.keys(args).length > 0 ? args : undefined),
    toolResult: output?.get("output") ?? output?.get("content") ?? output?.get("diff"),
  };
}
