import { load } from "../load.js";
import { tools } from "../tools.js";

const { FunctionTool, InMemoryRunner, LlmAgent, setLogger, StreamingMode } = await load("@google/adk");
setLogger(null);

export async function converse({ system, prompt, onText }) {
  const agent = new LlmAgent({
    name: "shop",
    model: "gemini-2.5-flash",
    instruction: system,
    tools: tools.map((tool) => new FunctionTool(tool)),
    generateContentConfig: { httpOptions: { retryOptions: { attempts: 3, initialDelay: 0.05 } } },
  });
  const isStreamed = process.env.STREAM !== "no";
  const events = new InMemoryRunner({ agent }).runEphemeral({
    userId: "customer",
    newMessage: { role: "user", parts: [{ text: prompt }] },
    runConfig: { streamingMode: isStreamed ? StreamingMode.SSE : StreamingMode.NONE },
  });
  for await (const { content, partial = false, errorMessage } of events) {
    if (errorMessage) throw new Error(errorMessage);
    for (const { text } of content?.parts ?? []) if (text && partial === isStreamed) onText(text);
  }
}
