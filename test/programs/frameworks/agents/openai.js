import { z } from "zod";
import { load } from "../load.js";
import { tools } from "../tools.js";

const { OpenAI } = await load("openai");
const client = new OpenAI();

export async function converse({ system, prompt, onText }) {
  const runner = client.chat.completions.runTools(
    {
      model: "gpt-4o",
      stream: true,
      messages: [
        { role: "system", content: system },
        { role: "user", content: prompt },
      ],
      tools: tools.map(({ description, parameters, execute }) => ({
        type: "function",
        function: {
          function: execute,
          description,
          parse: JSON.parse,
          parameters: z.toJSONSchema(parameters),
        },
      })),
    },
    { maxChatCompletions: 30 },
  );
  await runner.on("content", (text) => onText(text)).done();
}
