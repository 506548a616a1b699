import { RealtimeAgent, RealtimeSession, tool } from "@openai/agents/realtime";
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
const agent = new RealtimeAgent({ name: "Forecaster", instructions: "Be brief", tools: [weather] });
const session = new RealtimeSession(agent, { transport: "websocket", tracingDisabled: true });
session.on("error", ({ error }) => console.log("Failed", error));
session.on("agent_end", (_context, _agent, text) => {
  if (!text) return;
  console.log(text);
  session.close();
});
await session.connect({ apiKey: process.env.OPENAI_API_KEY, url: `${process.env.SERVER}/v1/realtime` });
session.sendMessage(`Weather in Oslo${process.env.SUFFIX ?? ""}`);
