import { fieldsOf, listOf, recordsOf, stringOf } from "../../providers/fields.ts";
import type { Importer } from "../format.ts";
import type { JsonSpan } from "../input/json-span.ts";
import { identityOf, metaOf, timeOf } from "../values.ts";
import { Plan } from "./plan.ts";

/** The Agent Trajectory Interchange Format, v1.x. */
export const atifImporter: Importer = {
  name: "atif",
  companionPath: /\btrajectory\.[^\\/]+\.json(?:\.gz)?$/,
  // Some writers leave the prefix off the version, and then the steps show the format.
  detect: ({ firstItem: file }) =>
    /^ATIF/i.test(stringOf(file?.value("schema_version"))) ||
    Boolean(file?.has("schema_version", "agent") && file.get("steps")?.isArray),

  *read(input, companions) {
    for (const trajectory of input.items()) {
      const ours = fieldsOf(trajectory.get("extra")?.value("retake"));
      const agent = fieldsOf(trajectory.value("agent"));
      yield {
        identity: identityOfTrajectory(trajectory),
        name: stringOf(ours.name) || input.stem,
        tags: listOf(ours.tags).map(stringOf),
        startedAt: timeOf(ours.created_at),
        meta: metaOf({
          // Retake writes the run's id there, and its session among the annotations.
          sessionId: ours.status === undefined ? trajectory.value("session_id") : undefined,
          agent: agent.name,
          version: agent.version,
          notes: trajectory.value("notes"),
          finalMetrics: trajectory.value("final_metrics"),
        }),
        async build(run) {
          const plan = new Plan(run, companions);
          await plan.addRoot(trajectory, input);
          plan.addAnnotations(recordsOf(ours.annotations));
          plan.execute();
          if (ours.status === "failed") run.status = "failed";
          if (ours.status === "interrupted" || ours.status === "running") run.status = "interrupted";
        },
      };
    }
  },
};

/** Session ids alone are not enough: sub-agents and continuations share them, and fixtures use placeholders. */
function identityOfTrajectory(trajectory: JsonSpan): string | undefined {
  const ids = [trajectory.value("session_id"), trajectory.value("trajectory_id")];
  if (!ids.some(Boolean)) return undefined;
  for (const step of trajectory.list("steps")) {
    if (step.value("source") !== "agent" || step.value("is_copied_context") === true) continue;
    return identityOf(
      ids,
      ...["timestamp", "message", "tool_calls", "metrics"].map((key) => step.value(key)),
    );
  }
  return undefined;
}
