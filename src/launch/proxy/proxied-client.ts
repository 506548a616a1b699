import type { Socket } from "node:net";
import { systemCode } from "../../base/errors.ts";
import { warnOnce } from "../../base/warn.ts";
import type { Ending } from "../../engine/boundary.ts";
import type { Head, HttpClient, LiveRequest, ProgramSocket, Upstream } from "../../node/http/client.ts";
import { headText, without } from "../../node/http/headers.ts";
import { realClearTimeout, realSetTimeout } from "../../node/platform.ts";
import { headerOf } from "../../tape/events.ts";
import type { Reply } from "./replies.ts";
import type { OutgoingRequest, Upstreams } from "./upstreams.ts";

/** A served response waits this long for more of its body, and holds this much, before it goes without a length. */
const MAX_HOLD = { ms: 200, bytes: 16 * 1024 * 1024 };
const CERTIFICATE_ERROR = /CERT|_VERIFY_|ISSUER/;

type Request = Pick<OutgoingRequest, "route" | "server" | "method" | "path" | "isHttp2">;

/** The client that an exchange sees for one request of a program: it sends upstream, and answers the program. */
export class ProxiedClient implements HttpClient {
  readonly #request: Request;
  readonly #reply: Reply;
  readonly #upstreams: Upstreams;
  #isLive = false;
  /** Redaction and compression may have changed a served body's length, so its head waits until that is known. */
  #held: { head: Head; timer: NodeJS.Timeout; bytes: number } | undefined;
  /** Bytes that the program has not been given yet. */
  readonly #unsent: Uint8Array[] = [];
  /** What is left of a live body's declared length. */
  #bytesLeft = Infinity;
  #room: Promise<void> | undefined;

  constructor(request: Request, reply: Reply, upstreams: Upstreams) {
    this.#request = request;
    this.#reply = reply;
    this.#upstreams = upstreams;
  }

  get url(): string {
    return this.#request.server.origin + this.#request.path;
  }

  send({ url, ...live }: LiveRequest, upstream: Upstream): () => void {
    const { pathname, search } = new URL(url);
    const path = url === this.url ? this.#request.path : pathname + search;
    this.#isLive = true;
    return this.#upstreams.send({ ...this.#request, ...live, path }, upstream);
  }

  onResponse(head: Head): void {
    const length = headerOf(head.headers, "content-length");
    const hasBody = this.#request.method !== "HEAD" && head.status !== 204 && head.status !== 304;
    if (length === undefined || !hasBody) return this.#sendHead(head);
    if (this.#isLive) {
      this.#bytesLeft = Number(length);
      if (this.#bytesLeft > 0) return this.#sendHead(head);
    }
    this.#held = { head, bytes: 0, timer: realSetTimeout(() => this.#release(), MAX_HOLD.ms).unref() };
  }

  onData(bytes: Uint8Array): Promise<void> | undefined {
    this.#unsent.push(bytes);
    this.#bytesLeft -= bytes.length;
    if (this.#held) {
      this.#held.timer.refresh();
      this.#held.bytes += bytes.length;
      if (this.#held.bytes > MAX_HOLD.bytes) this.#release();
      // A program that has its whole body may hang up, so the last piece waits for the step to end.
    } else if (this.#bytesLeft > 0) {
      this.#flush();
    }
    return this.#room;
  }

  onEnd({ outcome, value, trailers = [] }: Ending): void {
    this.#release(outcome === "ok" ? this.#held?.bytes : undefined);
    if (this.#reply.body.destroyed) return;
    if (outcome === "ok") return this.#reply.end(trailers);
    // The program sees only a broken connection.
    if (CERTIFICATE_ERROR.test(systemCode(value) ?? ""))
      warnOnce(`the certificate of ${this.#request.server.host} was refused`, value);
    this.#reply.fail();
  }

  onUpgrade(head: Head, attach: (socket: ProgramSocket) => void): void {
    const socket = this.#reply.body as Socket;
    const program: ProgramSocket = {
      onWrite: undefined,
      drained: undefined,
      feed: (bytes) => (bytes === null ? void socket.end() : this.#write(bytes)),
      ref: () => socket,
      unref: () => socket,
    };
    attach(program);
    this.#write(Buffer.from(headText(head), "latin1"));
    socket.on("data", async (bytes: Buffer) => {
      program.onWrite?.(bytes);
      const room = program.drained?.();
      if (!room) return;
      socket.pause();
      await room;
      socket.resume();
    });
  }

  /** Gives the program all that was held back. */
  #release(length?: number): void {
    if (this.#held) {
      const { head, timer } = this.#held;
      this.#held = undefined;
      realClearTimeout(timer);
      const headers =
        length === undefined
          ? without(head.headers, "content-length")
          : head.headers.map(([name, value]): [string, string] => [
              name,
              name.toLowerCase() === "content-length" ? String(length) : value,
            ]);
      this.#sendHead({ ...head, headers });
    }
    this.#flush();
  }

  #sendHead(head: Head): void {
    try {
      if (!this.#reply.body.destroyed) this.#reply.head(head);
    } catch (error) {
      warnOnce(`the response of ${this.#request.server.host} cannot be passed on`, error);
      this.#reply.body.destroy();
    }
  }

  #flush(): void {
    for (const bytes of this.#unsent.splice(0)) this.#write(bytes);
  }

  /** A promise resolves when the program has room for more. */
  #write(bytes: Uint8Array | string): Promise<void> | undefined {
    const { body } = this.#reply;
    if (body.destroyed || body.writableEnded || body.write(bytes)) return undefined;
    this.#room ??= new Promise((resolve) => {
      const done = () => {
        body.off("drain", done).off("close", done);
        this.#room = undefined;
        resolve();
      };
      body.on("drain", done).on("close", done);
    });
    return this.#room;
  }
}
