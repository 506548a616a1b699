import { statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, normalize } from "node:path";
import { asText } from "../../analysis/values.ts";
import { countOf, fieldsOf, reasoningParts, recordsOf, stringOf } from "../../providers/fields.ts";
import { readChatTools } from "../../providers/protocols/openai-chat.ts";
import type { Fields } from "../../providers/types.ts";
import type { Message, Part } from "../../tape/messages.ts";
import { isInsideLatestStep, restoreAnnotation } from "../annotations.ts";
import { Conversation } from "../conversation.ts";
import type { Companions } from "../format.ts";
import type { Input } from "../input/input.ts";
import type { JsonSpan } from "../input/json-span.ts";
import type { Ending, RunBuilder } from "../run-builder.ts";
import { commandOutcome, UNKNOWN_OUTCOME } from "../tool-outcomes.ts";
import { priceOf, timeOf } from "../values.ts";
import type { StepExtra } from "./extension.ts";
import {
  contentParts,
  pairResults,
  readCall,
  readExtra,
  readResult,
  readUsage,
  resultsOf,
} from "./fields.ts";

/** A trajectory, and the file that its references start from. */
interface Located {
  trajectory: JsonSpan;
  input: Input;
}

/** The parent step of sub-agents. `n` is set when its action runs. */
interface Host {
  n?: number;
}

interface Agent extends Located {
  conversation: Conversation;
  host: Host;
  /** Embedded sub-agents that no step has referred to yet. */
  embedded: Map<unknown, JsonSpan>;
}

/**
 * ATIF nests sub-agents, while a run numbers its steps in order of time. So trajectories are first turned into a
 * list of actions, which is sorted by the original step numbers if Retake exported the file. Each action parses
 * its step again when it runs, so that the list stays small.
 */
export class Plan {
  readonly #run: RunBuilder;
  readonly #companions: Companions;
  readonly #actions: { order: number; act: () => void }[] = [];
  readonly #conversations: Conversation[] = [];
  /** From the number that an exported step had, to the one it has now. */
  readonly #renumbered = new Map<unknown, number>();
  /** By the number that an exported step had: what to do between its start and its end. */
  readonly #insideStep = new Map<unknown, (() => void)[]>();
  #order = 0;
  #parsed: { span: JsonSpan; step: Fields } | undefined;

  constructor(run: RunBuilder, companions: Companions) {
    this.#run = run;
    this.#companions = companions;
  }

  addRoot(trajectory: JsonSpan, input: Input): Promise<void> {
    return this.#addAgent({ trajectory, input }, {});
  }

  /** Plans the annotations of a Retake export, each after the step that it followed. */
  addAnnotations(annotations: Fields[]): void {
    for (const { at, afterStep, annotation } of annotations) {
      const restore = () => restoreAnnotation(this.#run, { at: timeOf(at), annotation }, this.#renumbered);
      const inside = isInsideLatestStep({ afterStep, annotation }) && this.#insideStep.get(afterStep);
      this.#order = countOf(afterStep);
      if (inside) inside.push(restore);
      else this.#plan(restore);
    }
  }

  execute(): void {
    for (const { act } of this.#actions.sort((a, b) => a.order - b.order)) act();
    for (const conversation of this.#conversations) conversation.end();
  }

  async #addAgent(first: Located, host: Host): Promise<void> {
    const conversation = new Conversation(this.#run);
    this.#conversations.push(conversation);
    for (let file: Located | undefined = first; file; ) {
      const { trajectory, input }: Located = file;
      const version = trajectory.value("schema_version") ?? "";
      if (version !== "" && !/^(?:ATIF-)?v?1(?:\.|$)/i.test(asText(version))) {
        throw trajectory.error(`"schema_version" is ${JSON.stringify(version)}, and Retake reads ATIF-v1.x`);
      }
      const { model_name, tool_definitions } = fieldsOf(trajectory.value("agent"));
      const isContinuation = file !== first;
      this.#plan(() => {
        conversation.parent = host.n;
        conversation.model = stringOf(model_name) || null;
        conversation.tools = readChatTools(tool_definitions);
        // A continuation opens with a copy of whatever context was kept.
        if (isContinuation) conversation.compact([]);
      });

      const subagents = [...(trajectory.get("subagent_trajectories")?.items() ?? [])];
      const embedded = new Map(subagents.map((span, index) => [span.value("trajectory_id") ?? index, span]));
      const agent: Agent = { trajectory, input, conversation, host, embedded };
      for (const span of trajectory.list("steps")) await this.#addStep(agent, span);
      for (const id of embedded.keys()) await this.#addUnhosted(agent, [{ trajectory_id: id }]);

      const next = stringOf(trajectory.value("continued_trajectory_ref"));
      file = next === "" ? undefined : await this.#follow(input, next, "its continuation");
    }
  }

  async #addStep(agent: Agent, span: JsonSpan): Promise<void> {
    const step = this.#parse(span);
    if (step.source !== "system" && step.source !== "user" && step.source !== "agent") {
      throw span.error(`a step's "source" must be system, user or agent`);
    }
    const { conversation } = agent;
    const calls = recordsOf(step.tool_calls);
    const results = resultsOf(step);
    const isNew = step.is_copied_context !== true;
    const isModelCall = isNew && step.source === "agent" && step.llm_call_count !== 0;
    const places = pairResults(calls, results);

    this.#order = readExtra(step)?.n ?? this.#order;
    const own: Host = {};
    // Tool calls that no model asked for were never part of the agent's conversation.
    if (isModelCall || !isNew || calls.length === 0) {
      this.#plan(() => {
        if (isModelCall) own.n = modelCall(conversation, this.#parse(span));
        else addMessage(conversation, this.#parse(span));
        addResults(conversation, this.#parse(span));
      });
    }
    if (!isNew) return;

    for (const [index, call] of calls.entries()) {
      // In our exports, a call without a number is one that the model asked for but no step ran.
      if (readExtra(step) && !readExtra(call)) continue;
      const place = places[index] ?? -1;
      const host: Host = {};
      const exportedAs = readExtra(call)?.n;
      this.#order = exportedAs ?? this.#order;
      const inside: (() => void)[] = [];
      this.#insideStep.set(exportedAs, inside);
      this.#plan(() =>
        toolStep(conversation, this.#parse(span), index, place, (n) => {
          host.n = n;
          if (exportedAs !== undefined) this.#renumbered.set(exportedAs, n);
          for (const act of inside) act();
        }),
      );
      for (const ref of recordsOf(results[place]?.subagent_trajectory_ref)) {
        await this.#addSubagent(agent, ref, host);
      }
    }
    const unpaired = results.filter((_, place) => !places.includes(place));
    const refs = unpaired.flatMap((result) => recordsOf(result.subagent_trajectory_ref));
    if (isModelCall && readExtra(step)) for (const ref of refs) await this.#addSubagent(agent, ref, own);
    else await this.#addUnhosted(agent, refs);
  }

  async #addSubagent(agent: Agent, ref: Fields, host: Host): Promise<void> {
    const located = await this.#resolve(agent, ref);
    if (located) await this.#addAgent(located, host);
  }

  /** Sub-agents that no tool call ran, such as those that write a summary, each get a step of their own. */
  async #addUnhosted(agent: Agent, refs: Fields[]): Promise<void> {
    for (const ref of refs) {
      const located = await this.#resolve(agent, ref);
      if (!located) continue;
      const host: Host = {};
      const args = { agent: stringOf(located.trajectory.get("agent")?.value("name")) };
      this.#plan(() => {
        host.n = this.#run.startTool({ kind: "effect", name: "sub-agent", args, parent: agent.host.n });
        this.#run.endTool(host.n, {});
      });
      await this.#addAgent(located, host);
    }
  }

  async #resolve({ embedded, input }: Agent, ref: Fields): Promise<Located | undefined> {
    const trajectory = embedded.get(ref.trajectory_id);
    embedded.delete(ref.trajectory_id);
    if (trajectory) return { trajectory, input };
    return this.#follow(input, stringOf(ref.trajectory_path), "the trajectories of some sub-agents");
  }

  /** Opens a referenced file in the same folder or below. For any other path, only the file name is used. */
  async #follow(from: Input, ref: string, what: string): Promise<Located | undefined> {
    const isInside = !isAbsolute(ref) && !normalize(ref).startsWith("..");
    const path = from.path && join(dirname(from.path), isInside ? ref : basename(ref));
    const found = path && [path, `${path}.gz`].find(isFile);
    if (!found) {
      this.#run.lack(what);
      return undefined;
    }
    const input = await this.#companions.open(found);
    const trajectory = input?.records().next().value;
    return input && trajectory ? { trajectory, input } : undefined;
  }

  #plan(act: () => void): void {
    this.#actions.push({ order: this.#order, act });
  }

  #parse(span: JsonSpan): Fields {
    if (this.#parsed?.span !== span) this.#parsed = { span, step: span.object("a step") };
    return this.#parsed.step;
  }
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

function partsOf(step: Fields): Part[] {
  const asked = recordsOf(step.tool_calls).filter((call) => !readExtra(call)?.is_unasked);
  const calls = asked.map((call): Part => ({ type: "tool_call", ...readCall(call) }));
  return [...reasoningParts(step.reasoning_content), ...contentParts(step.message), ...calls];
}

function addMessage(conversation: Conversation, step: Fields): void {
  const role = step.source === "agent" ? "assistant" : (step.source as Message["role"]);
  const parts = partsOf(step);
  if (parts.length > 0) conversation.addContext({ role, parts }, timeOf(step.timestamp));
}

/**
 * Adds a step's results to the conversation. A result with no call, such as terminal output, becomes a user
 * message.
 */
function addResults(conversation: Conversation, step: Fields): void {
  const calls = recordsOf(step.tool_calls);
  const results = resultsOf(step);
  const places = pairResults(calls, results);
  for (const [place, fields] of results.entries()) {
    const call = calls[places.indexOf(place)];
    const extra = call && readExtra(call);
    const result = readResult(fields, extra);
    if (result === undefined || extra?.is_unasked) continue;
    conversation.addContext(
      call
        ? { role: "tool", parts: [{ type: "tool_result", id: stringOf(call.tool_call_id), result }] }
        : { role: "user", parts: contentParts(fields.content) },
    );
  }
}

function modelCall(conversation: Conversation, step: Fields): number {
  const extra = readExtra(step);
  const { cost_usd } = fieldsOf(step.metrics);
  conversation.provider = extra?.provider;
  // Retake's exports name the model at every step where it is known, so the agent's model is not used as a default.
  if (extra) conversation.model = extra.asked_model ?? null;
  return conversation.modelCall({
    reply: {
      model: stringOf(step.model_name) || null,
      parts: partsOf(step),
      usage: readUsage(step.metrics),
      finishReason: extra?.finish_reason,
    },
    exchange: { protocol: extra?.protocol, httpStatus: extra?.http_status, isEmbedding: extra?.is_embedding },
    settings: extra?.settings,
    costUsd: extra && cost_usd === 0 ? 0 : priceOf(cost_usd),
    startedAt: extra?.started_at,
    isReused: extra?.is_reused,
    isOpen: extra?.status === "open",
    ...endingOf(extra, step),
  });
}

function toolStep(
  { run, parent }: Conversation,
  step: Fields,
  index: number,
  place: number,
  onStart: (n: number) => void,
): void {
  const fields = recordsOf(step.tool_calls)[index] ?? {};
  const extra = readExtra(fields);
  const { id, name, args } = readCall(fields);
  const at = extra?.started_at ?? timeOf(step.timestamp);
  const { method, url } = fieldsOf(args);
  const isEncoded = extra !== undefined;
  const n =
    extra?.kind === "http"
      ? run.startHttp({ method: stringOf(method), url: stringOf(url), status: extra.http_status, parent, at })
      : run.startTool({
          kind: extra?.kind,
          name,
          args: extra?.ran_with === undefined ? args : extra.ran_with,
          isEncoded,
          isReused: extra?.is_reused,
          events: extra?.events,
          callId: extra?.lacks_id ? undefined : id || undefined,
          parent,
          at,
        });
  onStart(n);
  if (extra?.status === "open") return;
  const output = extra?.returned ?? { result: readResult(resultsOf(step)[place] ?? {}, extra) };
  // The format has no field for a failure, so only Retake's own exports state one.
  const read = extra ? undefined : (commandOutcome(output.result ?? null) ?? UNKNOWN_OUTCOME);
  run.endTool(n, { ...output, isEncoded, ...endingOf(extra, step), ...read });
}

function endingOf(extra: StepExtra | undefined, step: Fields): Ending {
  const outcome = extra?.status === "open" ? undefined : extra?.status;
  return { outcome, error: extra?.error, at: extra?.ended_at ?? timeOf(step.timestamp) };
}
