import { createRequire } from "node:module";
import type { Writable } from "node:stream";
import { unobserved } from "../scope.ts";

/** WebSocket frames, read and written by the `ws` package. It is loaded when the first socket opens. */

export type Message = string | Buffer;

export interface CloseReason {
  code: number;
  reason: string;
}

export type Frame =
  | { type: "message"; message: Message }
  | { type: "ping" | "pong"; data: Buffer }
  | ({ type: "close" } & CloseReason);

/** What `@types/ws` leaves out. */
interface FrameCodec {
  Receiver: new (options: { isServer: boolean }) => Writable;
  Sender: {
    frame(data: Buffer, options: { fin: true; opcode: number; mask: boolean; readOnly: true }): Buffer[];
  };
}

/** The code that is reported for a close frame without one. It is never sent. */
const NO_CODE = 1005;
const OPCODES = { text: 1, binary: 2, close: 8, ping: 9, pong: 10 };

let loaded: FrameCodec | undefined;

function codec(): FrameCodec {
  loaded ??= unobserved(() => createRequire(import.meta.url)("ws") as FrameCodec);
  return loaded;
}

/** Returns a function that takes the bytes that a client or a server writes, and reports each whole frame. */
export function frameReader(
  from: "client" | "server",
  onFrame: (frame: Frame) => void,
  onError: (error: Error) => void,
): (bytes: Buffer) => void {
  const receiver = new (codec().Receiver)({ isServer: from === "client" })
    .on("message", (data: Buffer, isBinary: boolean) =>
      onFrame({ type: "message", message: isBinary ? data : data.toString() }),
    )
    .on("ping", (data: Buffer) => onFrame({ type: "ping", data }))
    .on("pong", (data: Buffer) => onFrame({ type: "pong", data }))
    .on("conclude", (code: number, reason: Buffer) =>
      onFrame({ type: "close", code, reason: reason.toString() }),
    )
    .on("error", onError);
  return (bytes) => void (receiver.writable && receiver.write(bytes));
}

export function encodeFrame(from: "client" | "server", frame: Frame): Buffer {
  const [opcode, data] = payloadOf(frame);
  const options = { fin: true, opcode, mask: from === "client", readOnly: true } as const;
  // The mask is random, and must not be recorded as a read of the program's.
  return unobserved(() => Buffer.concat(codec().Sender.frame(data, options)));
}

function payloadOf(frame: Frame): [opcode: number, data: Buffer] {
  if (frame.type === "message") {
    const { message } = frame;
    return typeof message === "string" ? [OPCODES.text, Buffer.from(message)] : [OPCODES.binary, message];
  }
  if (frame.type !== "close") return [OPCODES[frame.type], frame.data];
  if (frame.code === NO_CODE) return [OPCODES.close, Buffer.alloc(0)];
  const data = Buffer.from(`00${frame.reason}`);
  data.writeUInt16BE(frame.code);
  return [OPCODES.close, data];
}
