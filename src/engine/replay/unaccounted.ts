import { tryParseJson } from "../../base/json.ts";
import { decodeReply, type Protocol, protocolOf } from "../../providers/index.ts";
import { matchedPart } from "../../redaction/credentials.ts";
import { host } from "../../sdk/host.ts";
import type { CallStart } from "../../tape/events.ts";
import { type ToolCall, toolCallsOf } from "../../tape/messages.ts";
import { contentTypeOf } from "../crossing.ts";
import type { Divergence } from "./divergence.ts";
import { isModelCall } from "./route.ts";
import type { RecordedStep, Script } from "./script.ts";

/** What handing one reply to the program may set off. */
interface Demands {
  /** Tools that it asks for, whose execution the recording did not capture. */
  uncaptured: string[];
  /** The adapters that captured the others. */
  adapters: Set<string>;
  /** No model call followed it, so the run may have ended before it got to these tools. */
  isLast: boolean;
}

interface Evidence {
  id: string | undefined;
  name: string;
  position: number;
  via?: string | undefined;
}

/** Knows which replies ask for tools that would really run if the reply were handed over. */
export class ToolLedger {
  readonly #demands = new Map<RecordedStep, Demands>();
  readonly #capturedNames = new Set<string>();
  readonly #isProxied: boolean;

  constructor(script: Script) {
    this.#isProxied = script.tape.header.process?.entry === "proxy";
    const evidence = listEvidence(script);
    const noted = new Set(script.eventsOfType("accounted").flatMap((note) => note.tools));
    for (const name of evidence.keys()) this.#capturedNames.add(name);

    const modelCalls = [...script.steps.values()].filter(isModelCall);
    const lastCallStart = modelCalls.findLast((step) => !step.parent)?.position ?? 0;
    const protocols = new Map<string, Protocol>();
    for (const step of modelCalls) {
      const demands: Demands = {
        uncaptured: [],
        adapters: new Set(),
        isLast: step.lastPosition > lastCallStart,
      };
      for (const call of callsInReply(script, step, protocols)) {
        const found = takeEvidence(evidence.get(call.name), call, step);
        if (found?.via) demands.adapters.add(found.via);
        if (!found && !noted.has(call.name)) demands.uncaptured.push(call.name);
      }
      this.#demands.set(step, demands);
    }
  }

  /** The tools that replay would have to run. Replies inside a tool do not count, since it is skipped whole. */
  uncapturedTools(): string[] {
    const topLevel = [...this.#demands].filter(([step]) => !step.parent);
    return [...new Set(topLevel.flatMap(([, demands]) => this.#stillUncaptured(demands)))];
  }

  /** Why this reply must not be handed over, if it must not. */
  objectionTo(step: RecordedStep): Divergence | undefined {
    const demands = this.#demands.get(step);
    if (!demands) return undefined;
    const common = { step: step.start.n, reason: "uncaptured" } as const;
    const stopped = `Stopped before the reply of step ${step.start.n}`;

    const [name] = this.#stillUncaptured(demands);
    if (name !== undefined) {
      return {
        ...common,
        message: `${stopped}: it asks for the tool "${name}", whose execution was not captured, so it would really run`,
        hint: this.#isProxied
          ? "The proxy cannot skip tools. Pass --run-tools to let them run."
          : `Wrap it as \`tool(${JSON.stringify(name)}, fn)\` from "retake" and record again, or pass --run-tools to let it run.`,
      };
    }
    const absent = [...demands.adapters].find((adapter) => !host.adapters.has(adapter));
    if (absent === undefined) return undefined;
    return {
      ...common,
      message: `${stopped}: its tools were captured through "${absent}", which is not intercepted now, so they would really run`,
      hint: "Run the program unbundled and with the SDK version that was recorded, or wrap each tool in `tool(name, fn)` and record again.",
    };
  }

  #stillUncaptured({ uncaptured, isLast }: Demands): string[] {
    if (!isLast) return uncaptured;
    return uncaptured.filter((name) => !this.#capturedNames.has(name) && !host.wrappedTools.has(name));
  }
}

/** Tool steps, and verdicts that kept a tool from running, by tool name. */
function listEvidence(script: Script): Map<string, Set<Evidence>> {
  const byName = new Map<string, Set<Evidence>>();
  function add(evidence: Evidence): void {
    byName.set(evidence.name, (byName.get(evidence.name) ?? new Set()).add(evidence));
  }
  for (const [position, event] of script.timeline.entries()) {
    if (event.type === "step.start" && event.kind === "tool") {
      add({ id: event.callId, name: event.name, position, via: event.via });
    } else if (event.type === "hook" && event.action !== "continue") {
      // Under a policy the verdict is part of the tool's own step, which already counts.
      const enclosing = script.stepOf(event)?.start as CallStart | undefined;
      if (enclosing?.name !== event.call.name) add({ id: event.call.id, name: event.call.name, position });
    }
  }
  return byName;
}

/** Each piece of evidence accounts for one call: the one with its id, or else the next of its name. */
function takeEvidence(
  pool: Set<Evidence> | undefined,
  call: ToolCall,
  reply: RecordedStep,
): Evidence | undefined {
  let found: Evidence | undefined;
  for (const evidence of pool ?? []) {
    if (evidence.position < reply.position) continue;
    found ??= evidence;
    if (evidence.id === call.id) found = evidence;
    if (evidence.id === call.id || evidence.id === undefined) break;
  }
  if (found) pool?.delete(found);
  return found;
}

function callsInReply(script: Script, step: RecordedStep, protocols: Map<string, Protocol>): ToolCall[] {
  const { start, events } = step;
  const [response] = events;
  if (start.kind !== "http" || response?.type !== "step.response") return [];

  // One request for each path is parsed, rather than the whole history on every call.
  const path = matchedPart(start.url);
  const protocol =
    protocols.get(path) ??
    protocolOf(start.method, start.url, tryParseJson(script.tape.requestText(start.n) ?? ""));
  if (!protocol) return [];
  protocols.set(path, protocol);
  const contentType = contentTypeOf(response.headers);
  const body = script.responseBody(step);
  return toolCallsOf(decodeReply(protocol, { status: response.status, contentType, body }).parts);
}
