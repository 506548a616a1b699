/**
 * The alternative names of each attribute. The first of a list is the current GenAI convention, and is what the
 * export writes. The rest are older GenAI spellings, OpenInference (`llm.`), OpenLLMetry (`traceloop.`, `llm.`),
 * the AI SDK (`ai.`), Google's ADK (`gcp.`), Langfuse, and a few frameworks' own.
 */
export const NAMES = {
  operation: ["gen_ai.operation.name"],
  provider: ["gen_ai.provider.name", "llm.provider", "gen_ai.system", "llm.system", "ai.model.provider"],
  requestModel: [
    "gen_ai.request.model",
    "ai.model.id",
    "llm.model_name",
    "embedding.model_name",
    "langfuse.observation.model.name",
  ],
  responseModel: [
    "gen_ai.response.model",
    "ai.response.model",
    "llm.model_name",
    "langfuse.observation.model.name",
  ],
  responseId: ["gen_ai.response.id", "ai.response.id"],
  finishReasons: [
    "gen_ai.response.finish_reasons",
    "gen_ai.response.finish_reason",
    "gen_ai.completion.0.finish_reason",
    "llm.finish_reason",
    "ai.response.finishReason",
    "anthropic.message.stop_reason",
  ],
  conversation: ["gen_ai.conversation.id", "session.id", "langfuse.session.id", "conversation.id"],
  agentName: ["gen_ai.agent.name", "agent.name", "agent_name", "ai.telemetry.functionId"],
  userPrompt: ["retake.user_prompt"],
  runName: ["retake.run.name", "langfuse.trace.name"],
  tags: ["retake.run.tags", "langfuse.trace.tags", "tag.tags"],

  inputTokens: [
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
    "ai.usage.inputTokens",
    "ai.usage.promptTokens",
    "ai.usage.tokens",
  ],
  outputTokens: [
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
    "ai.usage.outputTokens",
    "ai.usage.completionTokens",
  ],
  cacheReadTokens: [
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.input_tokens.cached",
    "gen_ai.usage.details.cache_read_tokens",
    "gen_ai.usage.details.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
    "ai.usage.inputTokenDetails.cacheReadTokens",
    "ai.usage.cachedInputTokens",
  ],
  cacheWriteTokens: [
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
    "gen_ai.usage.details.cache_creation_input_tokens",
    "llm.token_count.prompt_details.cache_write",
    "ai.usage.inputTokenDetails.cacheWriteTokens",
  ],
  reasoningTokens: [
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "gen_ai.usage.details.reasoning_tokens",
    "llm.usage.reasoning_tokens",
    "llm.token_count.completion_details.reasoning",
    "ai.usage.outputTokenDetails.reasoningTokens",
    "ai.usage.reasoningTokens",
  ],
  totalTokens: [
    "gen_ai.usage.total_tokens",
    "llm.usage.total_tokens",
    "llm.token_count.total",
    "ai.usage.totalTokens",
  ],
  /** The conventions have no name for a price. The first is the one that most backends read. */
  cost: ["gen_ai.usage.cost", "llm.cost.total", "operation.cost"],
  uncounted: ["retake.usage.uncounted"],
  billing: ["retake.usage.billing"],
  serviceTier: [
    "openai.response.service_tier",
    "gen_ai.openai.response.service_tier",
    "anthropic.response.service_tier",
  ],
  providerMetadata: ["ai.response.providerMetadata"],

  instructions: ["gen_ai.system_instructions"],
  input: ["gen_ai.input.messages", "ai.prompt.messages", "gen_ai.prompt", "ai.values"],
  output: ["gen_ai.output.messages", "gen_ai.completion", "gen_ai.output"],
  /** Input and output with no standard shape. */
  rawInput: [
    "gcp.vertex.agent.llm_request",
    "langfuse.observation.input",
    "input.value",
    "request_data",
    "llm.prompts.0.prompt.text",
  ],
  rawOutput: [
    "gcp.vertex.agent.llm_response",
    "langfuse.observation.output",
    "output.value",
    "response_data",
    "llm.choices.0.completion.text",
  ],
  toolDefinitions: ["gen_ai.tool.definitions", "ai.prompt.tools"],
  settings: ["llm.invocation_parameters", "langfuse.observation.model.parameters"],

  toolName: ["gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name"],
  toolCallId: ["gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id"],
  toolArguments: [
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.args",
    "ai.toolCall.args",
    "ai.toolCall.input",
    "gcp.vertex.agent.tool_call_args",
    "tool_arguments",
    "traceloop.entity.input",
    "langfuse.observation.input",
    "input.value",
  ],
  toolResult: [
    "gen_ai.tool.call.result",
    "gen_ai.output",
    "ai.toolCall.result",
    "ai.toolCall.output",
    "gcp.vertex.agent.tool_response",
    "tool_response",
    "anthropic.tool_result.content",
    "traceloop.entity.output",
    "langfuse.observation.output",
    "output.value",
  ],

  errorType: ["error.type"],
  httpMethod: ["http.request.method"],
  httpUrl: ["url.full"],
  httpStatus: ["http.response.status_code"],

  /** What Retake adds, so that importing its own export gives the same run. */
  step: ["retake.step"],
  stepKind: ["retake.step.kind"],
  stepOutcome: ["retake.step.outcome"],
  stepReused: ["retake.step.reused"],
  stepInferred: ["retake.step.inferred"],
  stepEvents: ["retake.step.events"],
  protocol: ["retake.step.protocol"],
  iteratorResult: ["retake.step.iterator_result"],
  continues: ["retake.step.continues"],
  ownSettings: ["retake.request.settings"],
  runId: ["retake.run.id"],
  runStatus: ["retake.run.status"],
  incomplete: ["retake.run.incomplete", "anthropic.content.truncated"],
  annotation: ["retake.annotation"],
  afterStep: ["retake.after_step"],
} as const;

/** The events that hold one message each, in older versions of the conventions. */
export const MESSAGE_EVENT = /^gen_ai\.(system|user|assistant|tool)\.message$/;
export const CHOICE_EVENT = "gen_ai.choice";
/** The events whose attributes are read as their span's own. */
export const DETAIL_EVENT = /^gen_ai\.(?:client\.inference\.operation\.details|content\.\w+)$/;
