import { z } from "zod";
import { load } from "../load.js";
import { tools } from "../tools.js";

const { GoogleGenAI } = await load("@google/genai");
const client = new GoogleGenAI({ httpOptions: { retryOptions: { attempts: 3, initialDelay: 0.05 } } });

const shop = {
  tool: async () => ({
    functionDeclarations: tools.map(({ name, description, parameters }) => ({
      name,
      description,
      parametersJsonSchema: z.toJSONSchema(parameters),
    })),
  }),
  callTool: (calls) =>
    Promise.all(
      calls.map(async ({ id, name, args }) => {
        const output = await tools.find((tool) => tool.name === name).execute(args);
        return { functionResponse: { id, name, response: { output } } };
      }),
    ),
};

export async function converse({ system, prompt, onText }) {
  const config = {
    systemInstruction: system,
    tools: [shop],
    automaticFunctionCalling: { maximumRemoteCalls: 30 },
  };
  const request = { model: "gemini-2.5-flash", contents: prompt, config };
  // Only a call that does not stream gives the tool several calls at once.
  if (process.env.STREAM === "no") return onText((await client.models.generateContent(request)).text);
  for await (const chunk of await client.models.generateContentStream(request)) {
    for (const part of chunk.candidates?.[0].content?.parts ?? []) if (part.text) onText(part.text);
  }
}
