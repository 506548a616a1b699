import { Agent, OpenAIProvider, Runner, tool } from "@openai/agents";
import { z } from "zod";

const weather = tool({
  name: "weather",
  description: "The weather in a city",
  parameters: z.object({ city: z.string() }),
  async execute({ city }) {
    process.stderr.write(`effect: ${city}\n`);
    return "Sunny";
  },
});
const modelProvider = new OpenAIProvider({ useResponsesWebSocket: true });
const agent = new Agent({ name: "Forecaster", model: "gpt-4o-mini", tools: [weather] });
const { finalOutput } = await new Runner({ modelProvider }).run(
  agent,
  `Weather in Oslo${process.env.SUFFIX ?? ""}`,
);
console.log(finalOutput);
await modelProvider.close();
