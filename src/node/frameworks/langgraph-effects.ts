// What a tool does to the graph that runs it, beside returning. Tested on `@langchain/langgraph` 1.7.
import { activeRun } from "../../sdk/host.ts";

/** The state behind `interrupt()`, which one node's tools share. */
interface Scratchpad {
  interruptCounter: number;
  resume: unknown[];
  nullResume?: unknown;
  consumeNullResume(): unknown;
}

export interface ToolConfig {
  toolCall?: { id?: string };
  writer?(chunk: unknown): void;
  configurable?: {
    __pregel_scratchpad?: Scratchpad;
    __pregel_send?(writes: [channel: string, value: unknown][]): void;
  };
}

interface Effects {
  /** What the tool wrote to the graph's custom stream. */
  chunks: unknown[];
  /** The index of the node's last `interrupt()` so far. */
  lastInterrupt: number;
}

/**
 * A tool that is served does not run, but the graph's stream and checkpoints must get what it gave them. `step` runs the
 * tool's step, and calls `toRun` for the config with which the tool really runs.
 */
export async function withGraphEffects<Result>(
  name: string,
  config: ToolConfig | undefined,
  step: (toRun: () => ToolConfig | undefined) => Promise<Result>,
): Promise<Result> {
  const run = activeRun();
  const scratchpad = config?.configurable?.__pregel_scratchpad;
  if (!run || !scratchpad) return step(() => config);

  const before = scratchpad.interruptCounter;
  let chunks: unknown[] | undefined;
  function toRun(): ToolConfig {
    const written: unknown[] = [];
    const writer = config?.writer;
    chunks = written;
    if (!writer) return config ?? {};
    return { ...config, writer: (chunk) => written.push(chunk) && writer(chunk) };
  }

  try {
    return await step(toRun);
  } finally {
    const own: Effects = { chunks: chunks ?? [], lastInterrupt: scratchpad.interruptCounter };
    const site = `graph effects of ${config.toolCall?.id ?? name}`;
    if (!chunks)
      repeat(
        run.read(site, () => own),
        config,
        scratchpad,
      );
    else if (chunks.length > 0 || own.lastInterrupt > before) run.read(site, () => own);
  }
}

function repeat({ chunks, lastInterrupt }: Effects, config: ToolConfig, scratchpad: Scratchpad): void {
  for (const chunk of chunks) config.writer?.(chunk);
  // An `interrupt()` that has an answer takes it, and notes the answers so far in the node's writes.
  while (scratchpad.interruptCounter < lastInterrupt) {
    const count = ++scratchpad.interruptCounter + 1;
    const { resume } = scratchpad;
    if (resume.length < count && scratchpad.nullResume !== undefined)
      resume.push(scratchpad.consumeNullResume());
    if (resume.length >= count)
      config.configurable?.__pregel_send?.([["__resume__", resume.slice(0, count)]]);
  }
}
