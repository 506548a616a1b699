// Prints all that a WebSocket client shows a program, case by case.
import { createHash } from "node:crypto";
import { tool } from "retake";

const { SERVER, CLOSED, CLIENT = "ws", MESSAGES = "Hello,again" } = process.env;
const { WebSocket } = CLIENT === "global" ? globalThis : await import(CLIENT);

const digest = (data) => createHash("sha1").update(data).digest("hex");
const shown = (data) =>
  typeof data === "string" && data.length < 99 ? data : [typeof data, digest(Buffer.from(data))];

/** `socket.seen` resolves with the socket's events once it has closed. */
function connect(path, protocols, origin = SERVER) {
  const socket = new WebSocket(origin + path, protocols);
  const seen = [];
  socket.binaryType = "arraybuffer";
  socket.addEventListener("open", () => seen.push(["open", socket.protocol]));
  socket.addEventListener("message", ({ data }) => seen.push(shown(data)));
  socket.addEventListener("error", ({ message }) => seen.push(["error", message]));
  socket.on?.("ping", (data) => seen.push(["ping", String(data)]));
  socket.seen = next(socket, "close").then(({ code, reason, wasClean }) => [...seen, code, reason, wasClean]);
  // Node 22's client does not close after a failed handshake.
  if (CLIENT === "global") socket.seen = Promise.race([socket.seen, next(socket, "error").then(() => seen)]);
  return socket;
}

const next = (socket, type) =>
  new Promise((resolve) => socket.addEventListener(type, resolve, { once: true }));

async function open(...address) {
  const socket = connect(...address);
  await next(socket, "open");
  return socket;
}

function ask(socket, message) {
  socket.send(message);
  return next(socket, "message").then(({ data }) => data);
}

async function converse(socket, messages, ...close) {
  for (const message of messages) await ask(socket, message);
  socket.close(...close);
  return socket.seen;
}

const notify = tool("notify", (text) => {
  process.stderr.write(`effect: ${text}\n`);
  if (text === process.env.DIE_IN) process.kill(process.pid, "SIGKILL");
  return ask(shared, text);
});
let shared;

const cases = {
  text: async () => converse(await open("/echo"), MESSAGES.split(","), 4000, "Done"),
  binary: async () => converse(await open("/echo"), [new Uint8Array([0, 255, 128]), Buffer.from("Text"), ""]),
  large: async () => converse(await open("/echo"), ["é ".repeat(400_000), Buffer.alloc(5_000_000, 200)]),
  fragmented: () => connect("/fragments").seen,
  subprotocol: async () => converse(await open("/echo", ["one", "two"]), []),
  serverPing: () => connect("/ping").seen,
  async ownPing() {
    const socket = await open("/echo");
    const pong = await new Promise((resolve) =>
      socket.ping ? socket.once("pong", resolve).ping("7") : resolve(),
    );
    return [String(pong), await converse(socket, [])];
  },
  serverCloses: () => connect("/close").seen,
  serverDrops: () => connect("/drop").seen,
  async terminate() {
    const socket = await open("/echo");
    await ask(socket, "Bye");
    (socket.terminate ?? socket.close).call(socket);
    return socket.seen;
  },
  closeWhileConnecting() {
    const socket = connect("/echo");
    socket.close();
    return socket.seen;
  },
  refusedHandshake: () => connect("/forbidden").seen,
  refusedConnection: () => connect("/echo", [], CLOSED).seen,
  async inTool() {
    shared = await open("/echo");
    const answers = [await ask(shared, "Before"), await notify("First"), await notify("Second")];
    return [answers, await converse(shared, ["After"])];
  },
  async leftOpen() {
    const socket = await open("/echo");
    const answer = await ask(socket, "Still here");
    if (socket._socket) socket._socket.unref();
    else setImmediate(() => process.exit());
    return answer;
  },
};

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(cases)) {
  console.log(name, JSON.stringify(await cases[name]()));
}
