import { readFileSync } from "node:fs";
import { tapeEvents } from "../support/runs.js";

/** Runs a command that makes a run, and reads that run's tape. */
export async function branch(project, [command, ...args], options) {
  const result = await project.retake([command, "--report", "report.json", ...args], options);
  const report = JSON.parse(readFileSync(project.path("report.json")));
  const events = report.runs[0] ? tapeEvents(`${project.store}/runs/${report.runs[0]}.retake`) : [];
  return { ...result, report, header: events[0], starts: events.filter(({ type }) => type === "step.start") };
}
