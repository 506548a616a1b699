import { existsSync } from "node:fs";
import { basename } from "node:path";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";
import { record, tapePaths, tapeText } from "../support/runs.js";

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

/** Records agent.js, and returns the new run's id and the text of its tape. */
export async function recordTape(project, options, flags = []) {
  const earlier = existsSync(project.store) ? tapePaths(project) : [];
  await record(project, options, "agent.js", flags);
  const path = tapePaths(project).find((one) => !earlier.includes(one));
  return { id: basename(path, ".retake"), text: tapeText(path) };
}

/** For a recording that several tests share: `make` runs inside the first test that calls the result. */
export function once(make) {
  let made;
  return () => {
    made ??= make();
    return made;
  };
}
