import { createProject } from "../../support/project.js";
import { loopProject } from "../../support/runs.js";
import { once, recordTape } from "../support.js";

/** An agent whose model asks for a and b at once, then for c. Its tool calls are steps 2, 3 and 5. */
export async function lookupProject() {
  const { project, env } = await loopProject();
  project.copyProgram("experiments/lookups.js", "agent.js");
  return { project, env };
}

export const plainTape = once(async () => {
  const { project, env } = await lookupProject();
  return recordTape(project, { env });
});

/** A project whose store has this tape. */
export function projectWith({ id, text }) {
  return createProject({ [`.retake/runs/${id}.retake`]: text });
}

/** Each flip of `source`, as `step before→after`. */
export async function flipsOf(project, source, ...runs) {
  project.write("new-policy.js", source);
  const { flips } = await project.json(["policy", "new-policy.js", ...runs]);
  return flips.map(({ step, before, after }) => `${step} ${before.action}→${after.action}`);
}
