import { AsyncResource } from "node:async_hooks";
import type { Socket } from "node:net";
import { warnOnce } from "../../base/warn.ts";
import type { Delivery, Ending, Engine, Outgoing, StepHandle } from "../../engine/boundary.ts";
import { isModelSocket } from "../../engine/kinds/websocket.ts";
import { type HeaderList, headerOf } from "../../tape/events.ts";
import { realSetImmediate, wrapMethod } from "../platform.ts";
import { currentEngine, unobserved } from "../scope.ts";
import { isInTool } from "../tools/tool-call.ts";
import type { Head, HttpClient, ProgramSocket, Upstream } from "./client.ts";
import { inLowerCase, without } from "./headers.ts";
import { RealtimeHistory } from "./realtime-history.ts";
import { ResponseCalls } from "./response-calls.ts";
import { type CloseReason, encodeFrame, type Frame, frameReader, type Message } from "./websocket-frames.ts";

/** RFC 6455 appends this to the client's key to make the server's answer. */
const ACCEPT_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
const SWITCHING_PROTOCOLS = 101;
/** The close code of a connection that ended without a close frame. */
const ABNORMAL = 1006;
/** With more than this waiting for the server, the program's writes wait too. */
const MAX_BUFFERED_BYTES = 4 * 1024 * 1024;

/** What a step receives. A ping is recorded, since programs restart their timeouts on it. */
type Received = Message | { ping: Buffer };

/** A socket that a tool opens is part of that tool, as with a browser's. Only a model's is recorded there. */
export function capturesWebSocket(engine: Engine, url: string): boolean {
  return !isInTool(engine) || isModelSocket(url);
}

/**
 * One WebSocket as a step, recorded message by message. It sits below the program's client, which sees a
 * server. Compression is not offered to the real server, and the program's pings are not recorded.
 */
export class WebSocketExchange {
  readonly #engine: Engine;
  readonly #url: string;
  readonly #headers: HeaderList;
  readonly #client: HttpClient;
  readonly #step: StepHandle;
  readonly #context = new AsyncResource("retake.websocket");
  readonly #calls: ResponseCalls | undefined;
  /** Kept only while the socket is served, for a fork that opens it again. */
  #history: RealtimeHistory | undefined;
  #program: ProgramSocket | undefined;
  #server: Socket | undefined;
  /** Opens the socket again. It is set while a fork has had nothing to send. */
  #connectOnDemand: (() => void) | undefined;
  /** Frames for a server that is not connected yet. */
  #unsent: Frame[] = [];
  #abortHandshake: ((reason?: unknown) => void) | undefined;
  #hasResponse = false;
  /** Set once the program has sent its close frame. */
  #programClose: CloseReason | undefined;
  #isAbandoned = false;
  #keepsProcessAlive = true;

  /** `httpUrl` is the address of the handshake. */
  constructor(engine: Engine, httpUrl: string, headers: HeaderList, client: HttpClient) {
    const url = httpUrl.replace(/^http/, "ws");
    const lowerCase = inLowerCase(headers);
    this.#engine = engine;
    this.#url = httpUrl;
    this.#headers = without(headers, "sec-websocket-extensions");
    this.#client = client;
    this.#history = RealtimeHistory.at(url);
    this.#calls = ResponseCalls.at(url, lowerCase, {
      toServer: (message) => this.#toServer({ type: "message", message }),
      toProgram: (message) => this.#toProgram({ type: "message", message }),
    });

    const protocols = headerOf(headers, "sec-websocket-protocol")?.split(/\s*,\s*/) ?? [];
    this.#step = engine.step(
      { kind: "websocket", transport: "websocket", name: url, args: { protocols }, headers: lowerCase },
      {
        run: (step) => {
          const connect = () => unobserved(() => this.#connect(step));
          // A Responses server speaks only when it is asked, and a fork may have answered every call itself.
          if (this.#calls && this.#program && this.#unsent.length === 0) this.#connectOnDemand = connect;
          else connect();
        },
        receive: (delivery) => this.#context.runInAsyncScope(this.#receive, this, delivery),
        transmit: (outgoing) => this.#transmit(outgoing),
        isIdle: () => this.#hasResponse,
        abandoned: () => {
          this.#isAbandoned = true;
          this.#answerClose();
        },
      },
    );
  }

  /** The program has dropped the connection. */
  cancel(reason?: unknown): void {
    // After a closing handshake, a server may wait for the client to end the connection.
    if (!this.#step.isOpen) return void unobserved(() => this.#server?.destroySoon());
    const value = reason ?? new DOMException("The handshake was closed", "AbortError");
    this.#calls?.cancel();
    this.#step.deliver(
      this.#hasResponse ? { type: "end", outcome: "cancelled" } : { type: "end", outcome: "aborted", value },
    );
    unobserved(() => (this.#server ? this.#server.destroy() : this.#abortHandshake?.(reason)));
  }

  #connect(step: StepHandle): void {
    // In a fork, the program has had its handshake from the tape, and must not see another.
    const isReconnect = this.#program !== undefined;
    if (!isReconnect) this.#history = undefined;
    else if (!this.#history && !this.#calls) {
      warnOnce(
        `the WebSocket to ${new URL(this.#url).host} was opened again. Its server has not seen the earlier messages.`,
      );
    }
    const fail = (value: unknown) => this.#endLater(step, { type: "end", outcome: "error", value });
    const upstream: Upstream = {
      upgrade: (head, socket) => {
        if (!isReconnect) void step.deliverLater({ type: "response", ...head, status: SWITCHING_PROTOCOLS });
        this.#attach(step, socket as Socket);
      },
      response: (head) => {
        if (isReconnect) fail(new Error(`The server refused the WebSocket with status ${head.status}`));
        else void step.deliverLater({ type: "response", ...head });
      },
      data: (bytes) => step.deliverLater({ type: "data", bytes }),
      end: () => void step.deliverLater({ type: "end", outcome: "ok" }),
      fail,
    };
    const request = { url: this.#url, headers: this.#headers, body: undefined, isPatched: false };
    try {
      this.#abortHandshake = this.#client.send(request, upstream);
    } catch (error) {
      fail(error);
    }
  }

  #attach(step: StepHandle, server: Socket): void {
    if (!step.isOpen) return void server.destroy();
    const closed = (value: CloseReason) => this.#endLater(step, { type: "end", outcome: "ok", value });
    const onFrame = (frame: Frame) => {
      if (frame.type === "close") closed({ code: frame.code, reason: frame.reason });
      else if (frame.type === "ping") void step.deliverLater({ type: "value", value: { ping: frame.data } });
      else if (frame.type !== "message") realSetImmediate(() => this.#toProgram(frame));
      else if (!this.#history?.isEcho(frame.message) && !this.#calls?.fromServer(frame.message)) {
        void step.deliverLater({ type: "value", value: frame.message });
      }
    };
    this.#server = server
      .on(
        "data",
        frameReader("server", onFrame, () => server.destroy()),
      )
      .on("error", () => {})
      .on("end", () => server.end())
      .on("close", () => closed({ code: ABNORMAL, reason: "" }));
    if (!this.#keepsProcessAlive) server.unref();
    const { toServer = [], toProgram = [] } = this.#history?.restore() ?? {};
    for (const message of toServer) this.#toServer({ type: "message", message });
    for (const value of toProgram) void step.deliverLater({ type: "value", value });
    for (const frame of this.#unsent.splice(0)) this.#toServer(frame);
  }

  #endLater(step: StepHandle, ending: Ending): void {
    this.#calls?.closed();
    void step.deliverLater(ending);
  }

  #receive(delivery: Delivery): void {
    const client = this.#client;
    if (delivery.type === "response") {
      this.#hasResponse = true;
      if (delivery.status === SWITCHING_PROTOCOLS) this.#accept(delivery);
      else client.onResponse(delivery);
    } else if (!this.#program) {
      if (delivery.type === "data") void client.onData(delivery.bytes);
      else if (delivery.type === "end") client.onEnd(delivery);
    } else if (delivery.type === "value") {
      const value = delivery.value as Received;
      if (typeof value === "object" && "ping" in value)
        return this.#toProgram({ type: "ping", data: value.ping });
      this.#history?.received(value);
      this.#toProgram({ type: "message", message: value });
    } else if (delivery.type === "end") {
      const close = delivery.outcome === "ok" ? (delivery.value as CloseReason) : undefined;
      const isClean = close !== undefined && close.code !== ABNORMAL;
      const hadClosed = this.#programClose !== undefined;
      if (isClean) this.#toProgram({ type: "close", ...close });
      // After a clean close, the connection ends once the program has answered with its own frame.
      if (!isClean || hadClosed) this.#program.feed(null);
    }
  }

  #accept({ status, statusText, headers }: Head): void {
    const key = headerOf(this.#headers, "sec-websocket-key") ?? "";
    const hash = process.getBuiltinModule("node:crypto").createHash("sha1");
    const handshake: HeaderList = [
      ["Upgrade", "websocket"],
      ["Connection", "Upgrade"],
      ["Sec-WebSocket-Accept", hash.update(key + ACCEPT_SUFFIX).digest("base64")],
    ];
    const others = without(headers, "upgrade", "connection", "sec-websocket-accept");
    this.#client.onUpgrade?.({ status, statusText, headers: [...handshake, ...others] }, (program) => {
      this.#program = program;
      for (const name of ["ref", "unref"] as const) {
        wrapMethod(program, name, () => () => {
          this.#keepsProcessAlive = name === "ref";
          this.#server?.[name]();
          return program;
        });
      }
      program.onWrite = frameReader(
        "client",
        (frame) => this.#fromProgram(frame),
        () => this.cancel(),
      );
    });
  }

  #fromProgram(frame: Frame): void {
    const from = currentEngine() ?? this.#engine;
    if (frame.type === "message") {
      if (this.#calls?.fromProgram(from, frame.message)) return;
      // A replay must not send on a socket that another run opened.
      const isForeign = from !== this.#engine && !isInTool(from);
      if (isForeign && from.blocked({ what: "websocket", target: new URL(this.#url).host })) return;
      const outgoing: Outgoing = { type: "value", value: frame.message };
      this.#history?.sent(outgoing);
      this.#step.send(outgoing, from);
    } else if (frame.type === "close") {
      this.#programClose = { code: frame.code, reason: frame.reason };
      const serverHasClosed = !this.#step.isOpen;
      this.#step.send({ type: "end", value: this.#programClose }, from);
      if (serverHasClosed) this.#program?.feed(null);
      else if (this.#isAbandoned) this.#answerClose();
    } else if (this.#server) {
      this.#toServer(frame);
    } else if (frame.type === "ping") {
      realSetImmediate(() => this.#toProgram({ ...frame, type: "pong" }));
    }
  }

  #transmit(outgoing: Outgoing): void {
    this.#history?.forget(outgoing);
    if (outgoing.type === "value") this.#toServer({ type: "message", message: outgoing.value as Message });
    else if (outgoing.type === "end") this.#toServer({ type: "close", ...(outgoing.value as CloseReason) });
  }

  #toServer(frame: Frame): void {
    const server = this.#server;
    if (!server) return this.#sendOnceConnected(frame);
    if (!server.writable) return;
    unobserved(() => server.write(encodeFrame("client", frame)));
    if (server.writableLength > MAX_BUFFERED_BYTES) this.#holdWrites(server);
  }

  #sendOnceConnected(frame: Frame): void {
    const connect = this.#connectOnDemand;
    if (connect && frame.type === "close") return this.#answerClose();
    this.#unsent.push(frame);
    this.#connectOnDemand = undefined;
    connect?.();
  }

  /** Completes the program's closing handshake, where neither a server nor the tape will. */
  #answerClose(): void {
    const value = this.#programClose;
    const ending: Ending = { type: "end", outcome: "ok", value };
    if (value && this.#isAbandoned) realSetImmediate(() => this.#receive(ending));
    else if (value) this.#endLater(this.#step, ending);
  }

  #holdWrites(server: Socket): void {
    const program = this.#program;
    if (!program || program.drained) return;
    const room = new Promise<void>((resolve) => {
      const release = () => {
        server.off("drain", release).off("close", release);
        program.drained = undefined;
        resolve();
      };
      server.on("drain", release).on("close", release);
    });
    program.drained = () => room;
  }

  #toProgram(frame: Frame): void {
    const room = this.#context.runInAsyncScope(() => this.#program?.feed(encodeFrame("server", frame)));
    const server = this.#server;
    if (!room || !server || server.isPaused()) return;
    server.pause();
    void room.then(() => server.resume());
  }
}
