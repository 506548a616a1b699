import type { StepRecord } from "../../analysis/step-record.ts";
import { isRecord, type Json } from "../../base/json.ts";
import { storedCommand } from "../../redaction/command-line.ts";
import type { CallStart, StepSend } from "../../tape/events.ts";
import type { Delivery, NamedCall, Outgoing } from "../boundary.ts";
import { namedCall } from "./named-call.ts";
import type { CommandUse, StepKind } from "./step-kind.ts";

/** The arguments of a process step. */
export interface CommandArgs {
  /** A line for a shell, or a program and its arguments. */
  command: string | string[];
  cwd?: string;
  /** The program waited for it without returning to the event loop. */
  sync?: true;
  /** What a synchronous command was given to read. */
  input?: string | Buffer;
}

/** The result of a process step. */
export interface CommandExit {
  code: number | null;
  signal: string | null;
  /** Why Node ended a synchronous command, such as `ETIMEDOUT`. */
  error?: string;
}

/** What a fork may give a command in place of running it. */
interface ScriptedCommand {
  stdout?: string;
  stderr?: string;
  code?: number;
}

/** Node's streams pass on this much at a time. */
const STREAM_CHUNK_LENGTH = 65_536;

const base = namedCall({ isSafeToRetry: false });

/** One command that the program starts outside its tools. Its name is short, as in `git status`. */
export const command: StepKind<NamedCall, CallStart> = {
  ...base,

  store(call, encoders) {
    // This learns a password that only the whole line gives away, as in `mysql -pPASSWORD`.
    const { command: words } = call.args as CommandArgs;
    if (Array.isArray(words)) storedCommand(words, encoders.scrubber);
    const { start } = base.store(call, encoders);
    return { start: { ...start, child: call.child } };
  },
  restore: (start, decoders) => ({ call: { ...base.restore(start, decoders).call, child: start.child } }),

  key: ({ name }) => `process ${name.split(" ", 1)}`,

  inject(_call, answer) {
    const given = "fail" in answer ? { stderr: answer.fail, code: 1 } : asScriptedCommand(answer.result);
    const { stdout = "", stderr = "", code = 0 } = given ?? {};
    const output = (fd: number, text: string): Delivery[] =>
      text === "" ? [] : [{ type: "output", fd, bytes: Buffer.from(text) }];
    const value: CommandExit = { code, signal: null };
    return [...output(1, stdout), ...output(2, stderr), { type: "end", outcome: "ok", value }];
  },

  commandUse({ messages, chunks }: StepRecord): CommandUse {
    const input = messages.filter((event) => event.type === "step.send").filter(isInput);
    if (input.length === 0) return "no input";
    const answeredAt = chunks.find(({ end }) => !end)?.t ?? Number.POSITIVE_INFINITY;
    const isStreamed = input.some(({ value }) => JSON.stringify(value).length >= STREAM_CHUNK_LENGTH);
    // A filter also gives output before it has had all its input.
    const isTurn = ({ tool, t }: StepSend) => tool !== undefined || (t > answeredAt && !isStreamed);
    return input.some(isTurn) ? "dialogue" : "one input";
  },
};

/** The program and arguments of a recorded command. */
export function wordsOf({ start }: StepRecord): string[] {
  const { command: given } = (start as CallStart).args as unknown as CommandArgs;
  return typeof given === "string" ? ["sh", "-c", given] : given;
}

/** `undefined` unless `result` is a string or `{ stdout, stderr, code }`. */
export function asScriptedCommand(result: Json): ScriptedCommand | undefined {
  if (typeof result === "string") return { stdout: result };
  if (!isRecord(result)) return undefined;
  const { stdout = "", stderr = "", code = 0, ...unknown } = result;
  if (typeof stdout !== "string" || typeof stderr !== "string" || typeof code !== "number") return undefined;
  const isCode = Number.isInteger(code) && code >= 0;
  return isCode && Object.keys(unknown).length === 0 ? { stdout, stderr, code } : undefined;
}

/** Whether what the program sent to a command, or the tape says it did, is a signal. */
export function isSignal(sent: Outgoing | StepSend): boolean {
  return "value" in sent && isRecord(sent.value) && "signal" in sent.value;
}

function isInput(send: StepSend): boolean {
  return !send.end && !isSignal(send);
}
