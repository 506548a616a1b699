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
