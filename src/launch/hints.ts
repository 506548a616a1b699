import type { Divergence } from "../base/divergence.ts";
import { shellLine } from "../base/shell.ts";
import type { Advice, Mismatch } from "../engine/replay/mismatch.ts";
import { hasSeenBundle } from "../node/patching/bundle-seen.ts";
import { storedCommand } from "../redaction/command-line.ts";
import { Scrubber } from "../redaction/scrubber.ts";

/** How the user started the run, which decides how a next step is spelled. */
export interface Invocation {
  entry: "program" | "proxy" | "function";
  run: string;
  command?: string[] | undefined;
  isPython?: boolean | undefined;
  isRequest?: boolean | undefined;
}

const LACKS_ADAPTER: Advice["type"][] = ["wrap in step", "wrap in tool", "restore adapter"];
const FOR_BUNDLES =
  'If a bundled SDK or driver does this, build with `withRetake(nextConfig)` from "retake/next" in Next.js, or elsewhere with the plugin from "retake/bundler", and record again.';
const FOR_REQUESTS =
  "If nothing was changed, the request may depend on what earlier ones left in memory, such as a history in a Map. Read that inside `step()`, and record again.";
const FOR_SETTINGS =
  "If it lacks a variable such as DATABASE_URL, set it: a replay supplies only secrets, and connects to no database.";

export function divergenceOf(given: Mismatch, invocation: Invocation): Divergence {
  const { advice, isBundled = hasSeenBundle(), ...mismatch } = given;
  const hint = hintFor(advice, invocation);
  const mayBeTheBundle = isBundled && LACKS_ADAPTER.includes(advice.type);
  if (invocation.isRequest && advice.type === "fork")
    return { ...mismatch, hint: `${hint}\n${FOR_REQUESTS}` };
  if (invocation.isRequest && advice.type === "see output" && mismatch.reason === "missing")
    return { ...mismatch, hint: `${hint}\n${FOR_SETTINGS}` };
  return { ...mismatch, hint: mayBeTheBundle ? `${FOR_BUNDLES} Otherwise: ${hint}` : hint };
}

function hintFor(advice: Advice, invocation: Invocation): string {
  const { fork, resume, runTools } = spellings(invocation);
  const runsAgain = invocation.isPython ? '@tool("name", replay="run")' : '{ replay: "run" }';
  const repeatAll = `${runTools}, with which all that is not captured really happens again, finished tools too`;
  switch (advice.type) {
    case "fork":
      return `If the change is intended, \`${fork}\` goes live from here.`;
    case "resume":
      return `The recording was interrupted. \`${resume}\` continues the run from there.`;
    case "record again":
      return "If the change is intended, record the run again.";
    case "ignore stdout":
      return `Pass --ignore-stdout if that is expected. A tool that changes memory needs ${runsAgain}.`;
    case "ignore file":
      return invocation.entry === "function"
        ? `If that is expected, pass { ignoreFiles: [${JSON.stringify(advice.path)}] }.`
        : `If that is expected, pass ${shellLine(["--ignore-file", advice.path])}.`;
    case "run tool again":
      return `A tool that changes memory needs ${runsAgain}. If the change is intended, record again.`;
    case "see output":
      return "See the program's own output for the cause.";
    case "wrap in step":
      return `Wrap it as \`${invocation.isPython ? 'step("name", lambda: …)' : 'await step("name", () => …)'}\` and record again, or pass ${repeatAll}.`;
    case "wrap in tool":
      if (invocation.isPython)
        return `Decorate it with \`@tool(${JSON.stringify(advice.tool)})\` from \`retake\` and record again, or pass ${repeatAll}.`;
      return invocation.entry === "proxy"
        ? `The proxy cannot skip tools. Pass ${repeatAll}.`
        : `Wrap it as \`tool(${JSON.stringify(advice.tool)}, fn)\` from "retake" and record again, or pass ${repeatAll}.`;
    case "restore adapter":
      return "Run the program with the SDK version that was recorded, or wrap each tool in `tool(name, fn)` and record again.";
    case "set variable":
      return `Set ${advice.name} and fork again.`;
    case "give real values":
      return "Let only the model go live, or put the real value in RETAKE_REAL_VALUES. That needs the recording's pseudonym key.";
    case "fork later":
      return "Fork after that step, or let only the model go live.";
    case "fork earlier":
      return "Fork at or before the step whose result was redacted, so that it runs again.";
    case "fork at tool":
      return `Fork at step ${advice.step} to run that tool live, or wrap the call in \`step()\` and record again, or pass ${repeatAll}.`;
    case "keep context":
      return "Bind each queued job with `AsyncResource.bind(job)` and record again. If the call is other work, give it a `record()` of its own, or let it end first.";
    case "use preload":
      return `Start Node with \`--import retake/register\`, or pass ${runTools} if every tool is wrapped in \`tool()\`.`;
    case "use sandbox":
      return `Only the sandbox keeps every path private, and this run has none. Or make the change inside \`step()\` and record again, or pass ${repeatAll}.`;
    case "let tools run":
      return "To let it really happen, fork with `--live tools`.";
    case "send writes":
      return "No row was changed by it. To let it really happen, fork with `--live all`.";
    case "rerun":
      return "It may have had its effect in the recording. Pass --rerun to run it again, or --result JSON to give its rows.";
    case "fork before transaction":
      return "Fork with `--live all` at the step that begins the transaction, so that all of it is sent.";
    case "tape is cut":
      return "The file was cut short, or its run is still going or was killed together with Retake. Restore the file, record again, or resume the run.";
    case "use key in step":
      return 'Make and use the key inside `await step("name", () => …)`, return only the result, and record again.';
    case "tape has a gap":
      return advice.reason;
  }
}

function spellings(invocation: Invocation): Record<"fork" | "resume" | "runTools", string> {
  if (invocation.entry === "function") {
    const fork = `fork(${JSON.stringify(invocation.run)}, { at: "divergence" }, fn)`;
    return { fork, resume: fork, runTools: "{ runTools: true }" };
  }
  const { run, command = [] } = invocation;
  const program = command.length > 0 ? ["--", ...storedCommand(command, Scrubber.of(process.env))] : [];
  // A request's tools change real rows, which the default fork would let them do.
  const live = invocation.isRequest ? ["--live", "model"] : [];
  return {
    fork: shellLine(["retake", "fork", run, "--at", "divergence", ...live, ...program]),
    resume: shellLine(["retake", "resume", run, ...program]),
    runTools: "--run-tools",
  };
}
