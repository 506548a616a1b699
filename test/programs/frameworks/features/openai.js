import { OpenAI } from "openai";
import { zodFunction } from "openai/helpers/zod";
import { lookup, parameters } from "../tools.js";
import { play, prompt } from "./scenes.js";

async function ask(tool) {
  const messages = [{ role: "user", content: prompt }];
  console.log(
    await new OpenAI().chat.completions.runTools({ model: "gpt-4o", messages, tools: [tool] }).finalContent(),
  );
}

const zodTool = zodFunction({ name: "lookup", parameters, function: lookup });
const takesText = { name: "lookup", parameters: {}, function: (text) => lookup(JSON.parse(text)) };

await play({
  zodFunction: () => ask(zodTool),
  unparsed: () => ask({ type: "function", function: takesText }),
  mistakes: () => ask(zodTool),
});
