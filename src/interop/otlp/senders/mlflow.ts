import { fieldsOf, stringOf } from "../../../providers/fields.ts";
import { readProviderUsage } from "../../../providers/usage.ts";
import { countsIn } from "../../values.ts";
import { parsed, valueAt } from "../attributes.ts";
import { NAMES } from "../names.ts";
import { type Sender, withAttributes } from "./sender.ts";

const OPERATIONS = new Map([
  ["LLM", "chat"],
  ["CHAT_MODEL", "chat"],
  ["EMBEDDING", "embeddings"],
  ["TOOL", "execute_tool"],
  ["RETRIEVER", "retrieval"],
  ["AGENT", "invoke_agent"],
]);

/** MLflow Tracing, which writes the value of every attribute as JSON text. */
export const mlflow: Sender = {
  sent: ({ attributes }) => attributes.has("mlflow.spanType"),

  readSpan(sent) {
    const value = (name: string) => parsed(sent.attributes.get(name));
    const span = withAttributes(sent, {
      conversation: parsed(valueAt(sent.attributes, NAMES.conversation)),
      user: parsed(valueAt(sent.attributes, NAMES.user)),
    });
    const [inputs, outputs] = [value("mlflow.spanInputs"), value("mlflow.spanOutputs")];
    const operation = OPERATIONS.get(stringOf(value("mlflow.spanType"))) ?? "chain";
    if (operation !== "chat" && operation !== "embeddings") {
      return withAttributes(span, { operation, toolArguments: inputs, toolResult: outputs });
    }

    const response = fieldsOf(outputs);
    const counts = countsIn(value("mlflow.chat.tokenUsage"));
    // The provider's own usage is preferred, because MLflow's versions differ on whether input includes the cache.
    const usage = readProviderUsage(response.usage ?? response.usageMetadata) ?? {
      inputTokens: counts.input_tokens,
      outputTokens: counts.output_tokens,
      totalTokens: counts.total_tokens,
      cacheReadTokens: counts.cache_read_input_tokens,
      cacheWriteTokens: counts.cache_creation_input_tokens,
    };
    return withAttributes(span, {
      operation,
      provider: value("mlflow.llm.provider"),
      requestModel:
        value("mlflow.llm.model") ?? fieldsOf(inputs).model ?? fieldsOf(value("invocation_params")).model,
      responseModel: response.model,
      responseId: response.id,
      rawInput: inputs,
      rawOutput: outputs,
      toolDefinitions: value("mlflow.chat.tools"),
      cost: countsIn(value("mlflow.llm.cost")).total_cost,
      ...usage,
    });
  },
};
