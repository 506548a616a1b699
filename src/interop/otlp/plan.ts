import type { SpanOutline } from "./read-span.ts";

/** Decides which spans of a trace are steps, how they nest and in what order they go. */

export interface PlannedStep<Outline extends SpanOutline> {
  /** The spans that describe this step, innermost first. */
  spans: [Outline, ...Outline[]];
  parent: PlannedStep<Outline> | undefined;
}

interface Node<Outline extends SpanOutline> {
  span: Outline;
  /** The nearest span above that is a step or an agent. */
  above: Node<Outline> | undefined;
  below: Node<Outline>[];
  step: PlannedStep<Outline> | undefined;
}

/**
 * A sub-agent whose name is in no tool's name is nested under a tool only if it takes this share of the tool's
 * time.
 */
const SUB_AGENT_SHARE = 0.8;

export function byTime(a: SpanOutline, b: SpanOutline): number {
  // The halves of a prompt that two requests carried in the same millisecond stay in the order that they came.
  if (a.report?.kind === "messages" && b.report?.kind === "messages" && a.start === b.start) return 0;
  return a.start - b.start || a.end - b.end || (a.spanId < b.spanId ? -1 : 1);
}

/** `spans` have distinct ids and are sorted `byTime`. A step's parent comes before it in the result. */
export function planSteps<Outline extends SpanOutline>(spans: readonly Outline[]): PlannedStep<Outline>[] {
  const nodes = treeOf(spans);
  for (const node of nodes.toReversed()) node.step = stepOf(node);
  mergeDuplicates(nodes);
  nestSubAgents(nodes);

  const enclosing = new Map<Node<Outline>, PlannedStep<Outline> | undefined>();
  const steps = new Set<PlannedStep<Outline>>();
  for (const node of topDown(nodes.filter(({ above }) => !above))) {
    const outer = node.above && enclosing.get(node.above);
    const canEnclose = node.span.role === "tool" || node.span.role === "effect";
    enclosing.set(node, canEnclose ? node.step : outer);
    if (node.step === undefined || steps.has(node.step)) continue;
    node.step.parent = outer;
    steps.add(node.step);
  }
  return inOrder([...steps]);
}

/** The step and agent spans, parents first. A span whose parent is missing, or is its own descendant, is a root. */
function treeOf<Outline extends SpanOutline>(spans: readonly Outline[]): Node<Outline>[] {
  const children = new Map<string, Outline[]>(spans.map(({ spanId }) => [spanId, []]));
  for (const span of spans) children.get(span.parentSpanId)?.push(span);

  const nodes: Node<Outline>[] = [];
  const seen = new Set<Outline>();
  const roots = spans.filter(({ parentSpanId }) => !children.has(parentSpanId));
  for (const root of [...roots, ...spans]) {
    const queue: [Outline, Node<Outline> | undefined][] = [[root, undefined]];
    for (const [span, above] of queue) {
      if (seen.has(span)) continue;
      seen.add(span);
      const node = span.role === "other" ? undefined : { span, above, below: [], step: undefined };
      if (node) nodes.push(node);
      if (node) above?.below.push(node);
      for (const child of children.get(span.spanId) ?? []) queue.push([child, node ?? above]);
    }
  }
  return nodes;
}

function topDown<Outline extends SpanOutline>(roots: Node<Outline>[]): Node<Outline>[] {
  const queue = [...roots];
  for (const node of queue) for (const child of node.below) queue.push(child);
  return queue;
}

/** Frameworks and SDKs each wrap the same call in a span. The innermost is the call; the others add to it. */
function stepOf<Outline extends SpanOutline>({
  span,
  below,
}: Node<Outline>): PlannedStep<Outline> | undefined {
  if (span.role === "agent") return undefined;
  const inner = span.step ? [] : below.filter((node) => isSameWork(span, node.span));
  if (inner.length === 0) return { spans: [span], parent: undefined };

  // A span around several calls describes the one that succeeded. If several did, it only holds their totals.
  const succeeded = inner.filter((node) => !node.span.error);
  const candidates = succeeded.length > 0 ? succeeded : inner.slice(-1);
  const step = candidates.length === 1 ? candidates[0]?.step : undefined;
  step?.spans.push(span);
  if (step || span.role !== "model") return step ?? { spans: [span], parent: undefined };

  const calls = candidates.flatMap((node) => node.step ?? []);
  const areUncounted = calls.every(({ spans }) => spans.every(({ call }) => !call?.usage));
  if (areUncounted) calls.at(-1)?.spans.push(span);
  return undefined;
}

function isSameWork(outer: SpanOutline, inner: SpanOutline): boolean {
  if (outer.role !== inner.role) return false;
  if (outer.role === "model") return outer.call?.isEmbedding === inner.call?.isEmbedding;
  if (outer.callId && inner.callId) return outer.callId === inner.callId;
  // Within one instrumentation, the same name is a tool that calls itself.
  return outer.name === inner.name && outer.scope !== inner.scope;
}

/** Two instrumentations that do not share context report one call side by side. */
function mergeDuplicates<Outline extends SpanOutline>(nodes: Node<Outline>[]): void {
  const calls = nodes.filter(({ span, step }) => span.call?.usage && step?.spans[0] === span);
  const latest = new Map<string, PlannedStep<Outline>>();
  const replaced = new Map<PlannedStep<Outline> | undefined, PlannedStep<Outline>>();
  for (const { span, step } of calls.sort((a, b) => byTime(a.span, b.span))) {
    if (step === undefined) continue;
    const key = `${span.call?.usage?.inputTokens}/${span.call?.usage?.outputTokens}`;
    const earlier = latest.get(key);
    if (earlier?.spans.every((other) => isSameCall(other, span))) {
      earlier.spans.unshift(...step.spans);
      replaced.set(step, earlier);
    } else {
      latest.set(key, step);
    }
  }
  for (const node of nodes) node.step = replaced.get(node.step) ?? node.step;
}

function isSameCall(earlier: SpanOutline, later: SpanOutline): boolean {
  const [one, other] = [earlier.call?.responseId, later.call?.responseId];
  return earlier.scope !== later.scope && later.start < earlier.end && (!one || !other || one === other);
}

/**
 * Some instrumentations make a sub-agent a sibling of the tool that ran it. This moves it under that tool, by its
 * times.
 */
function nestSubAgents<Outline extends SpanOutline>(nodes: Node<Outline>[]): void {
  const isChildlessTool = ({ span, below }: Node<Outline>) => span.role === "tool" && below.length === 0;
  const isTopAgent = ({ span, above }: Node<Outline>) =>
    span.role === "agent" && (above === undefined || (above.span.role === "agent" && !above.above));
  const agents = nodes.filter(isTopAgent).sort((a, b) => byTime(a.span, b.span));
  const tools = nodes.filter(isChildlessTool).sort((a, b) => byTime(b.span, a.span));

  let running: Node<Outline>[] = [];
  for (const agent of agents) {
    const { start, end, name } = agent.span;
    for (let tool = tools.at(-1); tool && tool.span.start <= start; tool = tools.at(-1)) {
      running.push(tool);
      tools.pop();
    }
    running = running.filter((tool) => tool.span.end > start && tool.below.length === 0);
    const around = running.filter((tool) => tool.span.end >= end && !isAbove(agent, tool));
    const host =
      around.find(({ span }) => span.name.includes(name)) ??
      around.find(({ span }) => end - start >= SUB_AGENT_SHARE * (span.end - span.start));
    if (host === undefined) continue;
    agent.above?.below.splice(agent.above.below.indexOf(agent), 1);
    agent.above = host;
    host.below.push(agent);
  }
}

function isAbove<Outline extends SpanOutline>(candidate: Node<Outline>, node: Node<Outline>): boolean {
  for (let above = node.above; above; above = above.above) if (above === candidate) return true;
  return false;
}

/** By start time, or as Retake numbered them. Clocks differ between machines, so a parent is moved up if need be. */
function inOrder<Outline extends SpanOutline>(steps: PlannedStep<Outline>[]): PlannedStep<Outline>[] {
  const areNumbered = steps.every(({ spans }) => spans[0].step);
  steps.sort(
    ({ spans: [a] }, { spans: [b] }) => (areNumbered && (a.step?.n ?? 0) - (b.step?.n ?? 0)) || byTime(a, b),
  );
  const ordered = new Set<PlannedStep<Outline>>();
  for (const step of steps) {
    const line: PlannedStep<Outline>[] = [];
    for (let next: typeof step.parent = step; next && !ordered.has(next); next = next.parent) line.push(next);
    for (const each of line.reverse()) ordered.add(each);
  }
  return [...ordered];
}
