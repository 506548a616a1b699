import { OpenAI } from "openai";
import { zodFunction } from "openai/helpers/zod";
import { toolFailure, withToolContext } from "openai/lib/beta/agents/function-tool";
import { lookup, parameters } from "../tools.js";
import { prompt, runScenarios } from "./scenarios.js";

async function ask(tool) {
  const messages = [{ role: "user", content: prompt }];
  console.log(
    await new OpenAI().chat.completions.runTools({ model: "gpt-4o", messages, tools: [tool] }).finalContent(),
  );
}

const zodTool = zodFunction({ name: "lookup", parameters, function: lookup });
const takesText = { name: "lookup", parameters: {}, function: (text) => lookup(JSON.parse(text)) };

async function session() {
  const handler = withToolContext((args, { turn_id }) =>
    args.item === "jam" ? toolFailure(`No jam in turn ${turn_id}`) : lookup(args),
  );
  const params = { input: prompt, assumeIdle: true, toolHandlers: { lookup: handler } };
  for await (const { type } of new OpenAI().beta.agents.sessions.stream("s", params)) console.log(type);
}

await runScenarios({
  session,
  zodFunction: () => ask(zodTool),
  unparsed: () => ask({ type: "function", function: takesText }),
  mistakes: () => ask(zodTool),
});
