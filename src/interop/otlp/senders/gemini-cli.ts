import { fieldsOf, recordsOf } from "../../../providers/fields.ts";
import { geminiUsage } from "../../../providers/usage.ts";
import { countsIn } from "../../values.ts";
import { parsed, structured, textAt, valueAt } from "../attributes.ts";
import { NAMES } from "../names.ts";
import type { LogRecord, Span } from "../span.ts";
import {
  type Conventional,
  errorIn,
  failureIn,
  fieldsIn,
  idFrom,
  promptReport,
  reportOf,
  type Sender,
  sessionTraceId,
  withAttributes,
} from "./sender.ts";

export const GEMINI_CLI = "gemini-cli";

/** Gemini CLI starts a trace for each call, and logs a response outside its trace. So a run is one of its sessions. */
export const geminiCli: Sender = {
  sent: ({ source }) => [source.scope, source.resource.get("service.name")].includes(GEMINI_CLI),

  readSpan(original) {
    const span = inSession(original);
    const { attributes } = span;
    switch (attributes.get(NAMES.operation[0])) {
      case "llm_call": {
        const instructions = parsed(valueAt(attributes, NAMES.instructions));
        return withAttributes(
          { ...span, name: GEMINI_CLI },
          { operation: "generate_content", instructions, uncounted: "thinking and cached tokens" },
        );
      }
      case "tool_call":
        return withAttributes(span, toolRun(span));
      case "agent_call":
        return withAttributes(span, { operation: "invoke_agent" });
      default:
        return span;
    }
  },

  readRecord(record) {
    const report = readEvent(record);
    return report && inSession(report);
  },
};

/** Its roots get a parent that is never sent, so that none of them stands for the whole session. */
export function inSession(span: Span): Span {
  const session =
    textAt(span.attributes, NAMES.conversation) ?? textAt(span.source.resource, NAMES.conversation);
  if (session === undefined) return span;
  const parentSpanId = span.parentSpanId || (span.report ? "" : idFrom(16, session));
  return { ...span, traceId: sessionTraceId(session), parentSpanId };
}

function readEvent(record: LogRecord): Span | undefined {
  const fields = fieldsIn(record);
  const call = { operation: "generate_content", requestModel: fields.model ?? fields.model_name };
  switch (record.name) {
    case "gemini_cli.user_prompt":
      return promptReport(record);
    case "gemini_cli.api_request":
      // The span's copy of the prompt is cut at 10,000 characters, and this one is whole.
      if (record.spanId === "") return undefined;
      return reportOf(record, "detail", { ...call, input: fields.request_text });
    case "gemini_cli.api_response":
      return reportOf(record, "outcome", { ...call, ...responseIn(record) });
    case "gemini_cli.api_error":
      return reportOf(record, "outcome", { ...call, httpStatus: fields.status_code }, errorIn(record));
    case "gemini_cli.tool_call": {
      const run = {
        operation: "execute_tool",
        toolName: fields.function_name,
        toolArguments: fields.function_args,
      };
      return reportOf(record, "outcome", run, failureIn(record));
    }
    default:
      return undefined;
  }
}

/** Only this record counts thinking and cached tokens. Its text is the response, or the chunks of a stream. */
function responseIn(record: LogRecord): Conventional {
  const fields = countsIn(fieldsIn(record));
  const chunks = recordsOf([structured(fields.response_text)].flat());
  const contents = chunks.flatMap(({ candidates }) => recordsOf(candidates)[0]?.content ?? []);
  const usage = geminiUsage({
    ...fieldsOf(chunks.at(-1)?.usageMetadata),
    promptTokenCount: fields.input_token_count,
    candidatesTokenCount: fields.output_token_count,
    cachedContentTokenCount: fields.cached_content_token_count,
    thoughtsTokenCount: fields.thoughts_token_count,
    toolUsePromptTokenCount: fields.tool_token_count,
  });
  return {
    ...usage,
    output: contents.length > 0 ? contents : undefined,
    finishReasons: fields.finish_reasons,
  };
}

/** The attributes for messages hold the scheduler's request and its finished call. */
function toolRun({ attributes }: Span): Conventional {
  const objectAt = (names: readonly string[]) => fieldsOf(structured(valueAt(attributes, names)));
  const [part] = recordsOf(fieldsOf(objectAt(NAMES.output).response).responseParts);
  const response = fieldsOf(part?.functionResponse).response;
  return {
    operation: "execute_tool",
    toolCallId: attributes.get("gen_ai.tool.call_id"),
    toolArguments: objectAt(NAMES.input).args,
    toolResult: fieldsOf(response).output ?? response,
  };
}
