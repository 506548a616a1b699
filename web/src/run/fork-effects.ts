import { count } from "../../../src/base/format.ts";
import type { ForkDefaults, ForkJobOptions } from "../../../src/server/api-types.ts";
import type { Live } from "./fork-request.ts";

/** Says in words what a fork will do. `docs/forking.md` has the rules that these sentences follow. */

type Facts = Record<string, string | false>;
type Cut = Pick<ForkDefaults, "kind" | "isInferred" | "skippedTools" | "rerunTools" | "rerunCommands">;

const WITH_EFFECTS = "Live, with real effects";
const PRIVATE = "The working folder is changed in a private view";
const FILES: Record<Live, string> = { model: PRIVATE, tools: PRIVATE, all: "Your real files are changed" };

export function effectsAfterCut({ live = "tools", runTools }: Pick<ForkJobOptions, "live" | "runTools">) {
  const served = runTools
    ? "From the tape, but those that were not captured run with real effects"
    : "From the tape. A call that it lacks stops the fork";
  return {
    "Model calls": "Live, and billed",
    Tools: live === "model" ? served : WITH_EFFECTS,
    Files: FILES[live],
  };
}

/** `cut` describes step `request.at`. */
export function effectsUpToCut(request: ForkJobOptions, cut: Cut): Facts {
  const { at, model, system } = request;
  const rerun = [...cut.rerunCommands, ...cut.rerunTools];
  return {
    [at === 2 ? "Step 1" : `Steps 1–${count(at - 1)}`]: at > 1 && "Follow the tape",
    "Not run again":
      cut.skippedTools.length > 0 &&
      `${cut.skippedTools.join(", ")}. Their file changes are there, and their other effects are not redone`,
    "Run again": rerun.length > 0 && `${rerun.join(", ")}, ${howItRunsAgain(request)}`,
    [`Step ${count(at)}`]: atCut(request, cut),
    Model: model ?? false,
    "System prompt": system !== undefined && "Replaced by your edit",
  };
}

/** For a tool that was not captured, or a command that calls a model. Neither can be skipped. */
function howItRunsAgain({ runTools, live }: ForkJobOptions): string {
  if (runTools) return "with real effects";
  if (live === "all") return "contained in the sandbox, so your files change only when the fork ends";
  return "contained in the sandbox, with no network";
}

function atCut(request: ForkJobOptions, { kind, isInferred }: Cut): string {
  const { result, fail, live, runTools } = request;
  const again = `The tool runs again, ${howItRunsAgain(request)}`;
  if (result !== undefined || fail !== undefined) {
    if (!isInferred) return fail === undefined ? "Is answered with your edit" : `Fails with “${fail}”`;
    const given = fail === undefined ? "your edit" : `the error “${fail}”`;
    return `${again}. The model gets ${given}, and the program keeps the tool’s own result`;
  }
  if (live === "model" && kind !== "model") {
    if (!isInferred) return "Comes from the tape, since only the model is live";
    return runTools ? again : `${again}. Its recorded result stands`;
  }
  if (!isInferred) return "Runs live";
  return "Runs live, from the reply that asked for it. Beside an earlier tool of that reply, it has no network";
}
