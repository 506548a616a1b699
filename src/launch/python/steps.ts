import { isRecord } from "../../base/json.ts";
import type { Ending, StepHandle } from "../../engine/boundary.ts";
import type { Scope } from "../../engine/run.ts";
import { Command, envOf, pairsOf } from "../../node/process/command.ts";
import { OUTPUT_CHUNK_BYTES } from "../../node/process/redirects.ts";
import { currentScope, inScope } from "../../node/scope.ts";
import { activeRun } from "../../sdk/host.ts";
import { decodeValue, encodeValue } from "../../tape/values.ts";
import type {
  CallMessage,
  CommandEndMessage,
  CommandMessage,
  EndMessage,
  Reply,
  Result,
} from "./messages.ts";

/**
 * The steps that Python's code runs. Each takes one exchange if it is served. If it is live, the first reply says
 * `run`, and a second message tells how it ended.
 */
export class PythonSteps {
  /** By number. Code that a step leaves running may outlive it. */
  readonly #scopes = new Map<number, Scope>();
  readonly #tools = new Map<number, (message: EndMessage) => Promise<Reply>>();
  readonly #commands = new Map<number, (message: CommandEndMessage) => Promise<void>>();
  /** Whether the program has made any such step. */
  hasBegun = false;

  scope(number: number | undefined): Scope | undefined {
    return this.#scopes.get(number ?? 0);
  }

  /** Goes through the same boundary as a Node tool, and so through the run's policy. */
  call(scope: Scope, { call, args }: CallMessage): Promise<Reply> {
    this.hasBegun = true;
    return new Promise((reply) => {
      const execute = () =>
        new Promise((resolve, reject) => {
          const run = this.#enter(currentScope() ?? scope);
          this.#tools.set(run, async (message) => {
            const own = endingOf(message);
            (own.outcome === "ok" ? resolve : reject)(own.value);
            const final = await ended;
            return final.value === own.value ? undefined : resultOf(final);
          });
          reply({ run });
        });
      const start = async () =>
        activeRun()?.call({ ...call, args: decodeValue(args), isAsync: true }, execute);
      const ended = inScope(scope, start).then(
        (value): Settled => ({ outcome: "ok", value }),
        (value: unknown): Settled => ({ outcome: "error", value }),
      );
      void ended.then((final) => reply(resultOf(final)));
    });
  }

  end(message: EndMessage): Promise<Reply> | undefined {
    return take(this.#tools, message.step)?.(message);
  }

  /** Gives no reply for a command that is no step, which then meets the wall as it starts. */
  command(scope: Scope, { words, cwd, env, input }: CommandMessage): Promise<Reply> | undefined {
    const command = Command.admit(
      scope,
      {
        file: words[0] ?? "",
        args: words,
        cwd: cwd === process.cwd() ? undefined : cwd,
        envPairs: pairsOf(env),
      },
      false,
    );
    if (!command?.isStep) return undefined;
    this.hasBegun = true;
    const given = decodeValue(input) as string | Buffer | null;
    const output: Uint8Array[][] = [[], []];

    return new Promise((reply) => {
      scope.step(command.call(given === null ? {} : { input: given }), {
        run: (step) => reply(this.#runCommand(command, step)),
        receive(delivery) {
          if (delivery.type === "output") output[delivery.fd - 1]?.push(delivery.bytes);
          if (delivery.type !== "end") return;
          reply({
            ...resultOf(delivery),
            output: encodeValue(output.map((chunks) => Buffer.concat(chunks))),
          });
        },
      });
    });
  }

  async endCommand(message: CommandEndMessage): Promise<Reply> {
    await take(this.#commands, message.step)?.(message);
    return undefined;
  }

  #runCommand(command: Command, step: StepHandle): Reply {
    const inner = step.inner as Scope;
    const { overrides, onExit, served } = command.begin(inner, (family, program) => family.serve(program));
    const run = this.#enter(inner);
    this.#commands.set(run, ({ outcome, value, output }) => {
      onExit();
      served?.close();
      for (const [index, written] of (decodeValue(output) as Buffer[]).entries()) {
        for (let at = 0; at < written.length; at += OUTPUT_CHUNK_BYTES) {
          const end = at + OUTPUT_CHUNK_BYTES;
          const bytes = written.subarray(at, end);
          step.deliver({ type: "output", fd: index + 1, bytes, isLast: end >= written.length });
        }
      }
      return step.deliverLater({ type: "end", outcome, value: decodeValue(value) });
    });
    return { run, env: envOf(overrides) };
  }

  #enter(scope: Scope): number {
    const number = this.#scopes.size + 1;
    this.#scopes.set(number, scope);
    return number;
  }
}

type Settled = Pick<Ending, "outcome" | "value">;

/** A result that reports an error is stored as Node's adapters store theirs: as an error that carries it. */
function endingOf({ outcome, value: stored, failure, cancelledAfter }: EndMessage): Settled {
  const value = decodeValue(stored);
  if (typeof failure === "string") {
    const error = Object.assign(new Error(failure), { name: "ToolError", failedResult: value });
    error.stack = `ToolError: ${failure}`;
    return { outcome: "error", value: error };
  }
  if (cancelledAfter !== undefined && value instanceof Error) Object.assign(value, { cancelledAfter });
  return { outcome, value };
}

function resultOf({ outcome, value }: Settled): Result {
  if (outcome === "ok") return { outcome, value: encodeValue(value) };
  const { failedResult, cancelledAfter } = isRecord(value) ? value : ({} as Record<string, unknown>);
  if (failedResult !== undefined) return { outcome: "ok", value: encodeValue(failedResult) };
  return {
    outcome: "error",
    value: encodeValue(value),
    cancelledAfter: cancelledAfter as number | undefined,
  };
}

function take<Value>(map: Map<number, Value>, key: number): Value | undefined {
  const value = map.get(key);
  map.delete(key);
  return value;
}
