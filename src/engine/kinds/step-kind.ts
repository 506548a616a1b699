import type { StepRecord } from "../../analysis/step-record.ts";
import type { Json } from "../../base/json.ts";
import type { ToolMentions } from "../../providers/tool-shapes.ts";
import type { BodyEncoder } from "../../redaction/body-encoder.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import type { Bytes, Encoded, StepEvent, StepStart } from "../../tape/events.ts";
import type { Tape } from "../../tape/tape.ts";
import type { Call, Delivery, PatchedRequest } from "../boundary.ts";

/** The fields of `step.start` that depend on its kind. */
export type StartFields<Start = StepStart> = Start extends unknown
  ? Omit<Start, "type" | "t" | "n" | "parent" | "reused">
  : never;

/** A call in stored form. `text` is the whole of a body that `start` may hold only as a delta. */
export interface StoredCall<Start = StepStart> {
  start: StartFields<Start>;
  text?: string | undefined;
}

export interface Encoders {
  n: number;
  scrubber: Scrubber;
  bodies: BodyEncoder;
  patched?: PatchedRequest | undefined;
}

/** Puts blobs and secrets back into stored text and values. */
export interface Decoders {
  tape: Tape;
  text(stored: string): string;
  value(stored: Encoded): unknown;
}

/** What a fork gives a step in place of running it. */
export type Answer = { result: Json } | { fail: string };

/** Turns a stream of bytes into its stored form. It may hold some back until `flush`. */
export interface StreamEncoder {
  push(bytes: Uint8Array): Bytes;
  /** Ends the stream, after any `last` bytes. */
  flush(last?: Uint8Array): Bytes | undefined;
}

/** What the program learns of tool calls when it is given `event`. */
export interface ToolRequest extends ToolMentions {
  event: StepEvent;
  /** Set for a reply that a model has just written, whose calls are new even if their ids are not. */
  isFresh?: boolean;
}

/**
 * How a program used a command's input. In a `dialogue` it wrote from tools, or in answer to output, as with a
 * shell. A command with `one input` does one job, and is never started a second time.
 */
export type CommandUse = "no input" | "one input" | "dialogue";

/** All that the engine knows about one kind of step. */
export interface StepKind<C extends Call = Call, Start extends StepStart = StepStart> {
  /** Whether `resume` may run again, without asking, a step that never finished. A db read always may. */
  isSafeToRetry: boolean;
  /** A connection is always asynchronous, and the program can abort it or stop reading from it. */
  isConnection: boolean;

  store(call: C, encoders: Encoders): StoredCall<Start>;
  restore(start: Start, decoders: Decoders): { call: C; patched?: PatchedRequest | undefined };

  /** Names the step in messages, as in `tool search`. */
  describe(start: StartFields<Start>): string;
  /** A call can match only a step with the same key. By default that is the description. */
  key?(start: StartFields<Start>): string;
  /** The rest of what is matched, as text. Equal text is a match. */
  content(stored: StoredCall<Start>): string;
  /** Content as a value, without what matching ignores. Equal values are a match too. */
  meaning(stored: StoredCall<Start>, ignoreFields: readonly string[]): Json;
  /** A difference that key and content leave out, as the recorded and the actual value. */
  conflict?(
    recorded: StartFields<Start>,
    actual: StartFields<Start>,
    tape: Tape,
  ): [string, string] | undefined;

  /** The results that give `answer` to the caller, in the form that it expects. */
  inject(call: C, answer: Answer): Delivery[];
  /** The texts that a live call sends, which must hold no placeholder. */
  outgoingTexts(call: C): string[];

  /** Whether the step, by its address alone, may be a call to a model. */
  callsModel?(call: C | StartFields<Start>): boolean;
  /** The recorded results that ask the program to run tools. `isOneWay`: it sent nothing while they arrived. */
  toolRequests?(step: StepRecord & { start: Start }, tape: Tape, isOneWay: boolean): ToolRequest[];

  /** Set for a kind whose body may arrive in pieces. */
  upload?: {
    isStreamed(call: C | StartFields<Start>): boolean;
    /** A live body of more bytes than this is stored as a stream. */
    limit(call: C): number;
    withBody(call: C, body: Buffer): C;
    encoder(call: C, scrubber: Scrubber): StreamEncoder;
  };
  /** Set for a connection that may stay open across a fork's cut. `run` is then called to open it again. */
  reconnects?: true;
  /** Set for a kind that is a running command. */
  commandUse?(step: StepRecord): CommandUse;
}
