import {
  BedrockRuntimeClient,
  ConverseCommand,
  ConverseStreamCommand,
} from "@aws-sdk/client-bedrock-runtime";
import { tool } from "retake";

const client = new BedrockRuntimeClient({ region: "us-east-1", endpoint: process.env.SERVER });
const modelId = "anthropic.claude-3-5-haiku-20241022-v1:0";
const weather = tool("weather", async ({ city }) => {
  process.stderr.write(`effect: ${city}\n`);
  return "Sunny";
});

const messages = [{ role: "user", content: [{ text: "Weather in Oslo?" }] }];
const { output } = await client.send(new ConverseCommand({ modelId, messages }));
const { toolUseId, input } = output.message.content.find((part) => part.toolUse).toolUse;
const text = (await weather(input)) + (process.env.SUFFIX ?? "");
messages.push(output.message, {
  role: "user",
  content: [{ toolResult: { toolUseId, content: [{ text }] } }],
});

try {
  const { stream } = await client.send(new ConverseStreamCommand({ modelId, messages }));
  for await (const event of stream) process.stdout.write(event.contentBlockDelta?.delta.text ?? "");
} catch (error) {
  console.log("Failed:", error.message);
}
