import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";

/** The shop agent, and a model that looks up the ticket's order and then answers as its prompt says. */
export async function shopProject(files) {
  const project = createProject(files);
  project.copyProgram("experiments/shop.js", "shop.js");
  const model = await serveModel(({ messages, turn }) => {
    const [prompt, ticket] = messages.map(({ parts }) => parts[0]?.text);
    const asked = ticket.split(" ")[0];
    const order = prompt === `Mistake ${asked}.` ? "other" : asked;
    if (turn === 0) return { toolCalls: [{ name: "lookup", args: { order } }] };
    return prompt === `Refuse ${asked}.` ? "No" : `Refunded ${order}`;
  });
  return { project, model };
}
