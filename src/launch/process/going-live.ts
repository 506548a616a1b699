import type { LoadedTape } from "../../engine/replay/loaded-tape.ts";
import { type RunSpec, servesAllTools } from "../spec.ts";

/** The one line in which a fork says what is about to be real. `skipped` names the tools that were served. */
export function goingLive(step: number, skipped: string[], spec: RunSpec, tape: LoadedTape): string {
  const counts = new Map<string, number>();
  for (const name of skipped) counts.set(name, (counts.get(name) ?? 0) + 1);
  const tools = [...counts].map(([name, count]) => (count === 1 ? name : `${name} ×${count}`));
  const note = tools.length > 0 ? ` Skipped tools, whose effects are not redone: ${tools.join(", ")}.` : "";
  return `going live at step ${step}. ${whatIsReal(spec)}${whatIsWritten(spec, tape)}${whatWasAnswered(spec)}${whatWasContained(step, spec)}${note}`;
}

function whatIsWritten(spec: RunSpec, { steps }: LoadedTape): string {
  if (![...steps.values()].some(({ start }) => start.kind === "db")) return "";
  const sent = spec.replay?.sentWrites;
  if (sent === "all") return " Database writes are sent.";
  if (servesAllTools(spec)) return " No database write is sent.";
  const which =
    sent === "tools" ? "The program's own database writes are not sent" : "No database write is sent";
  return ` ${which}, except by other languages or through an API that Retake does not know.`;
}

function whatWasAnswered({ replay, hasRealFiles }: RunSpec): string {
  if (!replay?.answer?.isInferred) return "";
  const ran = hasRealFiles ? "it really ran" : "it ran contained, its file changes are undone";
  return ` The tool of step ${replay.answer.step} is not captured and cannot be skipped: ${ran}, and the model gets the given result.`;
}

function whatWasContained(step: number, { replay }: RunSpec): string {
  const beside = replay?.mode.type === "fork" ? replay.mode.beside : undefined;
  if (beside === undefined) return "";
  return ` The tool of step ${step} ran without the network, like that of step ${beside} beside it. Fork at step ${beside} to give it to both.`;
}

function whatIsReal(spec: RunSpec): string {
  const { hasRealFiles, appliesFiles, isSandboxed } = spec;
  if (servesAllTools(spec)) return "The model is real; tools come from the tape, and files are private.";
  if (hasRealFiles) return "The model, tools and files are real.";
  if (appliesFiles)
    return "The model and tools are real; files are private until the run ends, and then applied to the working folder. Commits, ignored files that a command writes, and files elsewhere are not kept.";
  if (isSandboxed) return "The model and tools are real; files are private.";
  return "The model and tools are real; files are a private copy, but a command can reach real ones by an absolute path.";
}
