import { loadAgent } from "./load.js";

const agent = await loadAgent();
await agent.converse({ system: "You run a shop.", prompt: "Hello", onText: (text) => console.log(text) });
await agent.close?.();
