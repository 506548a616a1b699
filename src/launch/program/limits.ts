import { type CommandArgs, wordsOf } from "../../engine/kinds/process.ts";
import { LoadedTape } from "../../engine/replay/loaded-tape.ts";
import { ToolLedger } from "../../engine/replay/tool-ledger.ts";
import { firstWallOf } from "../../node/commands/first-wall.ts";
import { linkedRuns } from "../../storage/linked-runs.ts";
import type { Store } from "../../storage/store.ts";
import { starterOf } from "../../tape/linked.ts";
import { topRunOf } from "../followed-tapes.ts";
import { hadPythonClient } from "../python/had-client.ts";
import { sawNoRequest, sawOnlyCommands } from "../supervisor/no-request.ts";

/** Checking a longer tape would hold up the command's exit. */
const MAX_CHECKED_BYTES = 100_000_000;

/** What replaying this run will refuse, so that the user hears of it while it is still easy to fix. */
export function replayLimits(store: Store, id: string, journalFrom: number): string[] {
  let loaded: LoadedTape;
  try {
    const tape = store.open(id);
    if (tape.bytes.size > MAX_CHECKED_BYTES || tape.header.parent?.step !== undefined) {
      tape.close();
      return [];
    }
    loaded = new LoadedTape(tape);
  } catch {
    return [];
  }

  const limits: string[] = [];
  const isProxied = loaded.tape.header.process?.entry === "proxy" || loaded.agentCommands.length > 0;
  const unseen = sawNoRequest(loaded);
  if (unseen) limits.push(`${unseen.problem}, so this run cannot be replayed. ${unseen.hint}`);
  const onlyCommands = sawOnlyCommands(loaded);
  const tools = new ToolLedger(loaded).uncapturedTools();
  loaded.tape.close();
  if (tools.length > 0) {
    const limit = `the model asked for tools whose execution was not captured (${tools.join(", ")}), so replay runs them again in the sandbox, and without one needs --run-tools.`;
    const fix = `To skip them on replay, wrap each as \`tool(${JSON.stringify(tools[0])}, fn)\`.`;
    if (hadPythonClient(loaded))
      limits.push(`${limit} To skip them on replay, decorate each with \`@retake.tool\`.`);
    else if (!isProxied) limits.push(`${limit} ${fix}`);
    // A native agent's tools are never captured, which matters only where there can be no sandbox.
    else if (process.platform !== "linux") limits.push(limit);
  }
  const top = topRunOf(store, loaded.tape.header) ?? loaded.tape.header;
  const family = [top, ...linkedRuns(store, top.id, { journalFrom })];
  if (onlyCommands && family.length === 1) limits.push(`${onlyCommands.problem}. ${onlyCommands.hint}`);
  const recordedChildren = family
    .map(starterOf)
    .flatMap((starter) => (starter?.run === id ? starter.key : []));
  const uncaptured = loaded
    .eventsOfType("uncaptured")
    .filter(({ what, target }) => what !== "process" || !recordedChildren.includes(target))
    // A refused tunnel does not stop a replay.
    .flatMap(({ what, target, via }) =>
      what === "tunnel" ? [] : `${UNCAPTURED_NAMES[what]} ${target}${via ? ` (${via})` : ""}`,
    );
  if (uncaptured.length > 0) {
    const unless = hadPythonClient(loaded) ? "it has the sandbox or" : "given";
    limits.push(
      `not captured: ${uncaptured.join("; ")}. Replay blocks these, unless ${unless} --run-tools. To have them served, wrap each use in \`step()\`.`,
    );
  }
  for (const step of loaded.steps.values()) {
    const { start } = step;
    if (start.kind !== "process" || !recordedChildren.includes(start.child ?? "")) continue;
    const { cwd = process.cwd() } = start.args as unknown as CommandArgs;
    const { uncovered } = firstWallOf(wordsOf(step), cwd, process.env);
    if (uncovered === undefined) continue;
    limits.push(
      `step ${start.n} runs \`${uncovered}\` beside Node. Replay blocks it, unless it has a sandbox or --run-tools.`,
    );
  }
  return limits;
}

const UNCAPTURED_NAMES = {
  websocket: "WebSocket to",
  http2: "HTTP/2 connection to",
  socket: "socket to",
  process: "child process",
  udp: "UDP with",
  dns: "DNS look-up of",
  signal: "signal",
  addon: "native add-on",
  message: "message to",
  statement: "streamed statement",
  notification: "notification after",
  stray: "attempt, in no run, to",
};
