import { serveModel } from "../../support/model.js";
import { createProject } from "../../support/project.js";
import { recordTape } from "../support.js";

export const CHECK = ["--check", "grep -q GOOD"];

/** Asks the model until it says something other than "again". Each call costs $1. */
export async function pricedRun(answer, model = "priced") {
  const project = createProject({
    "retake.config.json": JSON.stringify({ prices: { priced: { input: 1, output: 0 } } }),
    "agent.js": `
      const body = JSON.stringify({ model: "${model}", messages: [{ role: "user", content: "Go" }] });
      const headers = { "content-type": "application/json" };
      let text = "again";
      while (text === "again") {
        const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", headers, body });
        text = (await response.json()).choices[0].message.content;
      }
      console.log(text);`,
  });
  const usage = { inputTokens: 1_000_000, outputTokens: 0 };
  const server = await serveModel(async (_, index) => ({ text: await answer(index), usage }));
  const { id } = await recordTape(project, { env: server.env });
  return { project, id, server, options: { env: server.env } };
}
