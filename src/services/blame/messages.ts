import type { Blame } from "./types.ts";

/** `lastFailure` is from `failureNote`, or empty. */
export function outcomeMessage(
  { outcome, step, range, probes, trials }: Omit<Blame, "message">,
  lastFailure: string,
): string {
  function passesAt(at: number): string {
    const probe = probes.find((one) => one.step === at);
    return probe ? `${probe.passes} of ${probe.trials} forks from step ${at} passed` : "the run itself fails";
  }
  const steps = range && (range[0] === range[1] ? `step ${range[0]}` : `steps ${range[0]} to ${range[1]}`);
  const soFar = steps ? ` So far the evidence points to ${steps}.` : "";

  switch (outcome) {
    case "found":
      return `Step ${step} is the last from which the run can still turn out well: ${passesAt(step ?? 0)}, and ${passesAt((step ?? 0) + 1)}.`;
    case "already_good":
      return "No step is to blame: the run already passes the check.";
    case "never_good":
      return `No step is to blame: none of ${trials.length} forks from step 1 passed, so the fault is likely in the program, its input or the check.${lastFailure}`;
    case "inconclusive":
      return `The evidence names no step: only ${passesAt(range?.[0] ?? 0)}, so the failures after it may be bad luck. A higher --times may settle it.`;
    case "inconsistent_check":
      return "The evidence names no step: the check both failed and passed the same output of the run itself.";
    case "max_cost":
      return `No step is named yet: going on would cost more than --max-cost allows.${soFar}`;
    case "interrupted":
      return `No step is named yet: the search has not finished.${soFar}`;
    case "diverged":
      return `No step is named: the program did not follow its recording.${soFar}`;
  }
}

/** A sentence on why a fork failed. It shows the user when every fork fails for one cause, such as a missing key. */
export function failureNote(exitCode: number, stderr: string, checkOutput: string): string {
  const lines = (exitCode === 0 ? checkOutput : stderr).split("\n").filter((line) => line.trim() !== "");
  const line = (lines.find((one) => /^\w*(Error|Exception)\b/.test(one)) ?? lines.at(-1))?.slice(0, 200);
  if (exitCode !== 0) return ` The last fork exited with ${exitCode}${line ? `: ${line}` : "."}`;
  return line ? ` The check said: ${line}` : "";
}
