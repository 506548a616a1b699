// Two conversations at once, with the time and a UUID in their prompts, printed as they stream.
import { loadAgent } from "./load.js";

const agent = await loadAgent();

async function talk(customer) {
  const system = `You run a shop. It is ${new Date().toISOString()}. Session ${crypto.randomUUID()}.`;
  const prompt = `${process.env.GREETING ?? "Hello"}, I am ${customer}`;
  try {
    await agent.converse({ system, prompt, onText: (text) => console.log(`${customer}: ${text}`) });
  } catch (error) {
    console.log(`${customer} failed: ${error.message}`);
  }
}

await Promise.all([talk("first"), talk("second")]);
await agent.close?.();
