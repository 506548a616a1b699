import { asksFor, call, resultsIn } from "./support.js";

export const tea = asksFor([call("lookup", "tea")]);
const twoTools = asksFor([call("lookup", "tea")], [call("search", "milk")]);

/** What the model does in each scenario of test/programs/frameworks/features. In any other it looks up tea. */
const SCRIPTS = {
  mistakes: asksFor([{ name: "lookup", args: { item: 7 } }], [call("steal", "tea")]),
  handoff: asksFor([{ name: "transfer_to_Stock", args: {} }], [call("lookup", "tea")]),
  wrapped: asksFor([call("remember", "tea")]),
  jsonTool: asksFor([call("json", "tea")]),
  outputParser: asksFor([call("order", "tea")]),
  outputTool: asksFor([call("order", "tea")]),
  middleware: asksFor([call("steal", "tea")]),
  toolSearch: asksFor([{ name: "search", args: { query: "lookup" } }], [call("lookup", "tea")]),
  structuredOutput: asksFor([call("strands_structured_output", "tea")]),
  modelResponse: asksFor([call("set_model_response", "tea")]),
  stop: asksFor([{ name: "stop", args: {} }]),
  truncation: ({ messages }) =>
    resultsIn(messages).length > 0
      ? "Done"
      : { toolCalls: [{ name: "truncate_context", args: { keepRecent: 4 } }] },
  exitLoop: asksFor([{ name: "exit_loop", args: {} }]),
  artifact: asksFor(
    [call("lookup", "tea")],
    [{ name: "load_artifacts", args: { artifact_names: ["receipt"] } }],
  ),
  handoffByName(request) {
    const isStock = request.tools.some(({ name }) => name === "lookup");
    return (isStock ? tea : asksFor([{ name: "transfer_to_agent", args: { agentName: "stock" } }]))(request);
  },
  verdict: () => "Off topic",
  twoTools,
  parallelOnChat: asksFor([call("search", "milk"), call("lookup", "tea")]),
  limit: twoTools,
  agentInTool(request) {
    const [{ name }] = request.tools;
    // Each SDK has its own name for the argument of an agent that is used as a tool.
    const key = /"(prompt|input|request)":/.exec(JSON.stringify(request.raw.tools))?.[1];
    return asksFor([{ name, args: key ? { [key]: "Find tea" } : { item: "tea" } }])(request);
  },
};

export function byScenario(request) {
  const [{ text }] = request.messages.find(({ role }) => role === "user").parts;
  return (SCRIPTS[text] ?? tea)(request);
}

const mistakes = ["lookup: invalid arguments", "steal: unknown tool"];
const held = "lookup: needs approval";
const notRun = "lookup: not run by the SDK";
const stopped = "lookup: the graph stopped early";

/** What each scenario leaves on the tape: the name of each tool step and whether it failed, and each note with its reason. */
export const SCENARIOS = {
  "ai-sdk": {
    generator: ["lookup"],
    writer: ["lookup"],
    wrapped: ["remember"],
    toolSearch: ["search", "lookup"],
    approval: [held, held, "lookup"],
    refusal: [held],
    mistakes,
    jsonTool: ["json: structured output"],
  },
  openai: { zodFunction: ["lookup"], unparsed: ["lookup"], mistakes: [notRun, "steal: not run by the SDK"] },
  anthropic: { toolError: ["lookup failed"], mistakes },
  "openai-agents": {
    handoff: ["transfer_to_Stock: handoff", "lookup"],
    approval: [notRun, "lookup"],
    refusal: [notRun, notRun],
    guardrail: ["lookup: a guardrail stopped the run"],
    wrapped: ["remember"],
    handWritten: ["lookup"],
    agentInTool: ["delegate", notRun, "delegate", "lookup"],
    mcp: ["lookup"],
  },
  langchain: {
    subclass: ["lookup"],
    runnable: ["lookup"],
    documents: ["lookup"],
    middleware: ["steal: unknown tool"],
    command: ["lookup"],
    message: ["lookup"],
    failure: ["lookup failed"],
    parentCommand: ["lookup", stopped],
    generator: ["lookup"],
    interrupt: ["lookup failed", stopped, "lookup"],
    pending: [stopped],
    refusal: [stopped],
    mistakes,
    outputParser: ["order: structured output"],
    outputTool: ["order: structured output"],
  },
  mastra: { refusal: [held], suspend: ["lookup", "lookup"], workflow: ["find"], mistakes },
  "google-genai": {
    twoTools: ["lookup", "search"],
    limit: ["lookup", "search: not run by the SDK"],
    mcp: ["lookup"],
  },
  "google-adk": {
    mistakes,
    approval: [held, "lookup"],
    refusal: [held, held],
    ownConfirmation: ["lookup"],
    handoffByName: ["transfer_to_agent", "lookup"],
    exitLoop: ["exit_loop"],
    modelResponse: ["set_model_response: structured output"],
    state: ["lookup"],
    failure: ["lookup failed"],
    artifact: ["lookup", "load_artifacts"],
    workflow: ["find"],
    subclass: ["lookup"],
    agentInTool: ["delegate", "lookup"],
    mcp: ["lookup"],
  },
  strands: {
    mistakes: ["lookup failed", "steal: unknown tool"],
    json: ["lookup"],
    generator: ["lookup"],
    image: ["lookup"],
    failure: ["lookup failed"],
    state: ["lookup"],
    interrupt: ["lookup", notRun, "lookup"],
    refusal: [notRun],
    pending: [notRun],
    parallelOnChat: ["lookup", "search: not run by the SDK"],
    structuredOutput: ["strands_structured_output: structured output"],
    truncation: ["truncate_context"],
    stop: ["stop"],
    direct: ["lookup"],
    agentInTool: ["delegate", "lookup"],
    mcp: ["lookup"],
  },
  pi: {
    // pi converts the number in the first call to the string that the schema asks for.
    mistakes: ["lookup", "steal: not run by the SDK"],
    refusal: [notRun],
    progress: ["lookup"],
    failure: ["lookup failed"],
    wrapped: ["remember"],
    nestedCall: ["lookup", "find"],
  },
};

/** The tool steps and notes of a tape, as `SCENARIOS` lists them. */
export function leftOnTape(events) {
  const hasFailed = (step) =>
    events.some(({ type, n, outcome }) => type === "step.end" && n === step.n && outcome === "error");
  return events.flatMap((event) => {
    if (event.type === "accounted") return `${event.tools}: ${event.reason}`;
    if (event.type !== "step.start" || event.kind !== "tool") return [];
    return hasFailed(event) ? `${event.name} failed` : event.name;
  });
}
