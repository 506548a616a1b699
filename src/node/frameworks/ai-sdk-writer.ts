// What an AI SDK tool writes to the `writer` of `createUIMessageStream`. A served tool does not run, so its parts are
// kept on the tape and written again.
import { AsyncLocalStorage } from "node:async_hooks";
import { activeRun } from "../../sdk/host.ts";
import type { PatchedModule } from "../patching/patch.ts";

interface Writer {
  write(part: unknown): void;
}

interface Writing {
  writer: Writer;
  /** The parts so far of each tool that the executing code is in. */
  written: unknown[][];
}

type CreateStream = (options: { execute(given: { writer: Writer }): unknown }) => unknown;

const writing = new AsyncLocalStorage<Writing>();

export function watchWriter(module: PatchedModule): void {
  module.replace<CreateStream>("createUIMessageStream", (create) => (options) => {
    if (!activeRun()) return create(options);
    return create({
      ...options,
      execute(given) {
        const writer: Writer = {
          ...given.writer,
          write(part) {
            const current = writing.getStore();
            if (current?.writer === writer) for (const parts of current.written) parts.push(part);
            given.writer.write(part);
          },
        };
        return writing.run({ writer, written: [] }, () => options.execute({ ...given, writer }));
      },
    });
  });
}

/** `step` makes the call a step, and runs the function that it is given unless the step is served. */
export function keepingWrites(
  callId: string | undefined,
  execute: () => unknown,
  step: (run: () => unknown) => unknown,
): unknown {
  const outer = writing.getStore();
  const run = activeRun();
  if (!outer || !run) return step(execute);
  const parts: unknown[] = [];
  let hasRun = false;

  const result = step(() => {
    hasRun = true;
    return writing.run({ ...outer, written: [...outer.written, parts] }, execute);
  });
  const catchUp = () => {
    const recorded = run.read(`ai-sdk parts of ${callId}`, () => parts.splice(0));
    if (!hasRun) for (const part of recorded) outer.writer.write(part);
  };
  // What a tool writes before its first `await` may come ahead of the SDK's own parts about the call.
  catchUp();
  return result instanceof Promise ? result.finally(catchUp) : result;
}
