import { decodeReply, frameReply } from "../../src/providers/index.ts";

/** No address here is ever contacted: the fake clock answers every call. */
const ORIGIN = "http://service.test";
const CHAT_PATH = "/v1/chat/completions";

/** Small boundaries over the engine's four operations. Whatever really runs adds a line to `world.live`. */
export class Boundaries {
  #engine;
  #world;

  constructor(engine, world) {
    this.#engine = engine;
    this.#world = world;
    this.clock = world.clock;
  }

  /** Takes `ms` and returns `name:age`, or runs `body` with the boundaries inside the step. */
  tool(name, { ms = 10, body, args = null, ...fields } = {}) {
    const { promise, receive } = settledByEnding();
    const run = async (step) => {
      const result = this.#effect(name);
      const work = body ? body(new Boundaries(step.inner, this.#world)) : this.delay(ms).then(() => result);
      step.deliverLater(await work.then(succeeded, failed));
    };
    this.#engine.step({ kind: "tool", name, args, ...fields }, { run, receive });
    return promise;
  }

  syncTool(name, args = null) {
    let ending = succeeded("no result yet");
    this.#engine.step(
      { kind: "tool", name, args, isAsync: false },
      {
        run: (step) => step.deliver({ ...succeeded(this.#effect(name)), sync: true }),
        receive: (delivery) => (ending = delivery),
      },
    );
    if (ending.outcome !== "ok") throw ending.value;
    return ending.value;
  }

  /** Resolves to the reply's text, which is `answer` or `name:age`. An error status rejects. The promise has `abort()`. */
  request(name, { method = "POST", ms = 10, status = 200, body, headers = [], answer } = {}) {
    const { step, reply } = this.#http({ method, url: `${ORIGIN}/${name}`, headers, body }, (step) => {
      const text = this.#effect(name);
      this.#respond(step, ms, { status, chunks: [answer ?? text].flat().map((piece) => Buffer.from(piece)) });
    });
    const abort = () => step.deliver({ type: "end", outcome: "aborted", value: new Error("aborted") });
    return Object.assign(reply, { abort });
  }

  /** Resolves to the model's text, which is `prompt:age`. The reply also asks for the tools in `calls`. */
  async model(prompt, { calls = [], status = 200 } = {}) {
    const request = {
      url: ORIGIN + CHAT_PATH,
      body: { model: "m", messages: [{ role: "user", content: prompt }] },
    };
    const { reply } = this.#http(
      { ...request, body: JSON.stringify(request.body) },
      (step, _call, patched) => {
        const text = this.#effect(patched ? `${prompt} to ${JSON.parse(patched.body).model}` : prompt);
        const toolCalls = calls.map((name) => ({ name, args: {} }));
        this.#respond(step, 10, { ...frameReply("openai-chat", request, { text, toolCalls }), status });
      },
    );
    const response = { status: 200, contentType: "application/json", body: Buffer.from(await reply) };
    return decodeReply("openai-chat", response).parts[0].text;
  }

  /** Sends a model request in any protocol. Live, the server's reply is `answer(sent)`. */
  async ask(protocol, url, body, answer) {
    const text = JSON.stringify(body);
    const { reply } = this.#http({ url, body: text }, (step, _call, patched) => {
      const sent = JSON.parse(patched?.body ?? text);
      this.#world.live.push(sent);
      this.#respond(step, 10, frameReply(protocol, { url, body }, answer(sent)));
    });
    await reply;
  }

  /** A request whose body is written in pieces. The server answers at its end, or `answerAfter` ms from its start. */
  upload(name, { answerAfter, path = `/${name}`, headers = [] } = {}) {
    const answer = (ms) => this.#respond(step, ms, { chunks: [Buffer.from(`${name}:${this.#world.age}`)] });
    const run = (_step, { streamed, body }) => {
      this.#effect(streamed ? `open ${name}` : `${name} ${body}`);
      if (!streamed || answerAfter !== undefined) this.clock.nextTurn(() => answer(answerAfter ?? 10));
    };
    const transmit = ({ type, bytes }) => {
      if (type === "data") this.#effect(`write ${bytes.length > 100 ? "many" : bytes}`);
      else if (answerAfter === undefined) answer(10);
    };
    const { step, reply } = this.#http({ url: ORIGIN + path, headers, streamed: true }, run, transmit);
    return {
      reply,
      write: (piece) => step.send({ type: "data", bytes: Buffer.from(piece) }),
      end: () => step.send({ type: "end" }),
    };
  }

  /** Resolves to an open connection, whose server answers each message with `answer(message)` or `message:age`. */
  socket(name, { answer } = {}) {
    const waiting = [];
    const next = () => new Promise((resolve, reject) => waiting.push({ resolve, reject }));
    const opened = next();
    let isOpen = false;
    const later = (delivery) => this.clock.after(10, () => step.deliverLater(delivery));
    const step = this.#engine.step(
      {
        kind: "websocket",
        transport: "websocket",
        name: `ws://service.test/${name}`,
        args: { protocols: [] },
      },
      {
        run: () => {
          this.#effect(`connect ${name}`);
          if (!isOpen) later({ type: "response", status: 101, statusText: "", headers: [] });
        },
        transmit: ({ type, value }) => {
          const echo = this.#effect(type === "end" ? "close" : value);
          later(
            type === "end"
              ? { type: "end", outcome: "ok" }
              : { type: "value", value: answer?.(value) ?? echo },
          );
        },
        receive({ outcome, value }) {
          isOpen = true;
          if (outcome === "error") waiting.shift()?.reject(value);
          else waiting.shift()?.resolve(value);
        },
      },
    );
    const exchange = (outgoing, from) => {
      const reply = next();
      step.send(outgoing, from.#engine);
      return reply;
    };
    return opened.then(() => ({
      ask: (value, from = this) => exchange({ type: "value", value }, from),
      close: () => exchange({ type: "end" }, this),
    }));
  }

  /** A value that no other read gives, in this run or in another. */
  read(site) {
    return this.#engine.read(site, () => `${++this.#world.reads}:${this.#world.age}`);
  }

  /** As in Node, the real timer takes 1 ms at least. One whose `site` gives `undefined` is a library's. */
  timer(site, ms, callback, { repeats = false } = {}) {
    let cancel;
    const clear = () => {
      cancel?.();
      cancel = undefined;
    };
    const onTime = () => {
      cancel = undefined;
      if (!wake.isDue()) return refresh();
      if (repeats) refresh();
      callback();
    };
    const refresh = () => {
      clear();
      cancel = this.clock.after(Math.max(1, ms), onTime);
    };
    refresh();
    const wake = this.#engine.wake({
      type: "timer",
      site,
      ms: repeats ? undefined : ms,
      isPending: () => cancel !== undefined,
      fireEarly(isLast) {
        if (isLast) clear();
        callback();
      },
    });
    return { clear, refresh };
  }

  sleep(ms, site = "sleep") {
    return new Promise((resolve) => this.timer(site, ms, resolve));
  }

  librarySleep(ms) {
    return this.sleep(ms, () => undefined);
  }

  /** Resolves when the program hears of a child that exits after `ms`. */
  async child(key, ms) {
    await this.delay(ms);
    await new Promise((release) => this.#engine.wake({ type: "child", key, release }).isDue() && release());
    return key;
  }

  /** Sets a handler for a signal, which is really sent only to the recorded program, after `ms`. */
  onSignal(key, ms, handler) {
    const handle = () => this.#engine.wake({ type: "signal", key, release() {} }).isDue() && handler();
    this.#world.signalHandlers.set(key, handle);
    if (this.#world.age === "old") this.clock.after(ms, handle);
  }

  /** Time that passes without the engine's knowledge. */
  delay(ms) {
    return new Promise((resolve) => this.clock.after(ms, resolve));
  }

  /** Does something that cannot be recorded, and returns whether it was let through. */
  attempt(what, target) {
    return !this.#engine.blocked({ what, target }) && Boolean(this.#effect(`${what} ${target}`));
  }

  #effect(line) {
    this.#world.live.push(line);
    return `${line}:${this.#world.age}`;
  }

  #http(fields, run, transmit) {
    const { promise: reply, receive: settle } = settledByEnding();
    let [status, text] = [0, ""];
    function receive(delivery) {
      if (delivery.type === "response") status = delivery.status;
      else if (delivery.type === "data") text += Buffer.from(delivery.bytes);
      else if (delivery.outcome !== "ok") settle(delivery);
      else settle(status < 400 ? succeeded(text) : failed(new Error(`${status} ${text}`)));
    }
    const call = { kind: "http", method: "POST", headers: [], ...fields };
    return { step: this.#engine.step(call, { run, receive, transmit }), reply };
  }

  #respond(step, ms, { status = 200, headers = [], chunks }) {
    this.clock.after(ms, () => {
      step.deliverLater({ type: "response", status, statusText: "", headers });
      for (const bytes of chunks) step.deliverLater({ type: "data", bytes });
      step.deliverLater({ type: "end", outcome: "ok" });
    });
  }
}

const succeeded = (value) => ({ type: "end", outcome: "ok", value });
const failed = (value) => ({ type: "end", outcome: "error", value });

function settledByEnding() {
  let receive;
  const promise = new Promise((resolve, reject) => {
    receive = ({ outcome, value }) => (outcome === "ok" ? resolve(value) : reject(value));
  });
  // A stopped run fails every open call, and a program need not be waiting for each.
  promise.catch(() => {});
  return { promise, receive };
}
