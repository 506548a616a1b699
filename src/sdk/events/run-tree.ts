import type { Envelope, TypedEvent } from "../../tape/envelope.ts";

export interface RunNode {
  runId: string;
  /** The parent that its envelopes name. If that would form a cycle, the node is a root all the same. */
  parentRunId: string | null;
  kind: "agent" | "tool" | "workflow" | "harness" | "chain" | "other";
  /** `(parent)` for a run that is known only from its children. */
  name: string;
  startedAtMs: number;
  endedAtMs: number | null;
  /** The first failure among its own events. */
  error: string | null;
  tags: string[];
  events: Envelope[];
  children: RunNode[];
}

/**
 * Groups envelopes by run, and returns the root runs. Parents and children may arrive in any order.
 *
 * @example
 * import { emit, runTree } from "retake";
 *
 * const event = { kind: "tool_invoked", tool_id: "search", args_hash: 0, elapsed_ms: 12, ok: true } as const;
 * const [root] = runTree([emit(event, { runId: "lookup", parentRunId: "order-17" })]);
 * console.log(root?.children[0]?.name); // tool:search
 */
export function runTree(envelopes: Iterable<Envelope>): RunNode[] {
  const nodes = new Map<string, RunNode>();
  /** An ancestor of each attached node. `rootOf` compresses these paths, as in union-find. */
  const above = new Map<RunNode, RunNode>();

  function nodeFor(runId: string, startedAtMs: number): RunNode {
    const node = nodes.get(runId) ?? placeholder(runId, startedAtMs);
    node.startedAtMs = Math.min(node.startedAtMs, startedAtMs);
    nodes.set(runId, node);
    return node;
  }

  function rootOf(node: RunNode): RunNode {
    const path = [];
    let root = node;
    for (let next = above.get(root); next; next = above.get(root)) {
      path.push(root);
      root = next;
    }
    for (const passed of path) above.set(passed, root);
    return root;
  }

  for (const envelope of envelopes) {
    const { run_id: runId, parent_run_id: parentRunId, event } = envelope;
    if (runId == null) continue;
    const startedAtMs = envelope.timestamp_ms - ("elapsed_ms" in event ? Number(event.elapsed_ms) : 0);
    const node = nodeFor(runId, startedAtMs);
    addEnvelope(node, envelope);
    if (parentRunId == null || node.parentRunId !== null) continue;

    node.parentRunId = parentRunId;
    const parent = nodeFor(parentRunId, startedAtMs);
    if (rootOf(parent) === node) continue;
    above.set(node, parent);
    parent.children.push(node);
  }
  return [...nodes.values()].filter((node) => !above.has(node));
}

function placeholder(runId: string, startedAtMs: number): RunNode {
  const unknown = { parentRunId: null, endedAtMs: null, error: null };
  return {
    runId,
    kind: "other",
    name: "(parent)",
    startedAtMs,
    ...unknown,
    tags: [],
    events: [],
    children: [],
  };
}

function addEnvelope(node: RunNode, envelope: Envelope): void {
  const { event, tags = [] } = envelope;
  if (node.events.length === 0) Object.assign(node, identify(event));
  node.events.push(envelope);
  for (const tag of tags) if (!node.tags.includes(tag)) node.tags.push(tag);
  if (event.kind !== "tool_call_streamed" && event.kind !== "backpressure") {
    node.endedAtMs = Math.max(node.endedAtMs ?? -Infinity, envelope.timestamp_ms);
  }
  if (hasFailed(event)) node.error ??= `${identify(event).name} failed`;
}

function hasFailed(event: TypedEvent): boolean {
  if (event.kind === "agent_turn") return event.finish_reason === "error";
  if (event.kind === "harness_iteration") return event.outcome.startsWith("terminated:");
  return "ok" in event && !event.ok;
}

function identify(event: TypedEvent): Pick<RunNode, "kind" | "name"> {
  switch (event.kind) {
    case "agent_turn":
      return { kind: "agent", name: `agent:${event.agent_id}` };
    case "tool_invoked":
      return { kind: "tool", name: `tool:${event.tool_id}` };
    case "tool_call_streamed":
      return { kind: "tool", name: `tool-call-stream:${event.tool_name}#${event.iteration}` };
    case "workflow_step":
      return { kind: "workflow", name: `step:${event.step_id}` };
    case "harness_iteration":
      return { kind: "harness", name: `harness:${event.harness_id}#${event.iteration}` };
    case "strategy_resolved":
      return { kind: "chain", name: `strategy:${event.strategy}` };
    case "backpressure":
      return { kind: "other", name: `backpressure:${event.actor_path}` };
  }
}
