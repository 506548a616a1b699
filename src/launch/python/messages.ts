import type { Attempt } from "../../engine/boundary.ts";
import type { WriteKind } from "../../node/files/run-files.ts";
import type { FunctionCall } from "../../sdk/host.ts";
import type { Encoded } from "../../tape/events.ts";

/** What the Python client in `python/retake` says. Values travel in the form that a tape stores. */

/** `scope` numbers the step that the sending code runs in, and is 0 for the program itself. */
export type Message = { scope?: number } & (
  | { op: "hello"; argv: string[]; env: Record<string, string> }
  /** The client cannot run in this interpreter. */
  | { op: "unsupported"; reason: string }
  | { op: "own code" }
  | { op: "variable"; name: string; value: string }
  | { op: "key"; key: Encoded }
  | { op: "print"; latin1: string }
  | { op: "read"; site: string; value: Encoded }
  | { op: "upcoming"; site: string }
  | ({ op: "attempt" } & Exclude<Attempt, { what: "optional" }>)
  | { op: "write"; path: string; kind: WriteKind }
  | { op: "append"; path: string }
  | { op: "proxy" }
  | ({ op: "reach" } & Server)
  | { op: "connection"; port: number; to: Destination }
  | { op: "adapter"; via: string }
  | { op: "tools"; names: string[]; runsAgain?: boolean }
  | { op: "account"; via: string; tools: string[]; reason: string }
  | CallMessage
  | EndMessage
  | CommandMessage
  | CommandEndMessage
);

export interface CallMessage {
  op: "call";
  call: Omit<FunctionCall, "args">;
  args: Encoded;
}

export interface EndMessage extends Result {
  op: "end";
  step: number;
  /** The error that a returned value reports. */
  failure?: string | null;
}

export interface CommandMessage {
  op: "command";
  words: string[];
  cwd: string;
  env: Record<string, string>;
  input: Encoded;
}

export interface CommandEndMessage extends Result {
  op: "command end";
  step: number;
  /** Its stdout and stderr. */
  output: Encoded[];
}

export interface Result {
  outcome: "ok" | "error";
  value: Encoded;
  /** The program cancelled the call after this many seconds. */
  cancelledAfter?: number | undefined;
}

export interface Server {
  host: string;
  port: number;
}

/** Where an HTTP client meant to connect. */
export interface Destination extends Server {
  tls: {
    /** The files and folders of the roots that it trusts. */
    paths: string[];
    certificates: string[];
    verifies: boolean;
    hasClientCertificate: boolean;
  } | null;
}

/** `undefined` is sent as an empty object. */
export type Reply = object | undefined;

/** The client ends its process on this reply. */
export const REFUSED: Reply = { isRefused: true };
