// Prints all that `node:http2` shows a program, case by case.
import { once } from "node:events";
import http2 from "node:http2";

const { SERVER, CLOSED, BODY = "Hello" } = process.env;

/** Resolves with the stream's events once it has closed. */
function watch(stream) {
  const seen = [];
  let body = "";
  stream.on("response", ({ date, ...headers }, flags) => seen.push(["response", headers, flags]));
  stream.on("trailers", (trailers) => seen.push(["trailers", trailers]));
  stream.on("error", ({ code, message }) => seen.push(["error", code, message]));
  for (const name of ["aborted", "timeout", "continue"]) stream.on(name, () => seen.push(name));
  stream.on("end", () => stream.destroyed || seen.push("end"));
  stream.setEncoding("utf8").on("data", (text) => {
    body += text;
  });
  return new Promise((resolve) =>
    stream.on("close", () => resolve([...seen, body.slice(0, 40), body.length, stream.rstCode])),
  );
}

const get = (session, path, options) => session.request({ ":path": path }, options);
const post = (session, path, headers, options) =>
  session.request({ ":method": "POST", ":path": path, ...headers }, options);

/** Resolves with the order in which a stream and its session end. */
async function endOf(session, stream) {
  const order = [];
  session.on("error", ({ code }) => order.push(["session error", code]));
  void watch(stream).then((events) => order.push(events));
  await new Promise((resolve) => session.on("close", resolve));
  return order;
}

const cases = {
  get: (session) => watch(get(session, "/echo")),
  post: (session) => watch(post(session, "/echo").end(BODY)),
  large: (session) => watch(post(session, "/echo").end("x".repeat(300_000))),
  headersOnly: (session) => watch(get(session, "/empty")),
  unreadEmptyBody: (session) => once(get(session, "/empty"), "close"),
  trailers(session) {
    const stream = post(session, "/trailers", {}, { waitForTrailers: true });
    return watch(stream.on("wantTrailers", () => stream.sendTrailers({ "x-sum": "7" })).end("Body"));
  },
  expectContinue(session) {
    const stream = post(session, "/echo", { expect: "100-continue" });
    return watch(stream.on("continue", () => stream.end("Late")));
  },
  twoWay(session) {
    const stream = post(session, "/chat");
    const lines = [process.env.SECOND_LINE ?? "two\n", "three\n"];
    stream.write("one\n");
    return watch(stream.on("data", () => (lines.length > 0 ? stream.write(lines.shift()) : stream.end())));
  },
  async concurrent(session) {
    const order = [];
    const paths = ["/wait?ms=120", "/wait?ms=0", "/wait?ms=60"];
    await Promise.all(paths.map((path) => watch(get(session, path)).then(() => order.push(path))));
    return order;
  },
  refusedStream: (session) => watch(get(session, "/refuse")),
  resetInBody: (session) => watch(get(session, "/reset?code=2")),
  cancelledInBody: (session) => watch(get(session, "/reset?code=8")),
  abortBeforeRequest: (session) => watch(get(session, "/echo", { signal: AbortSignal.abort() })),
  abortBeforeResponse(session) {
    const controller = new AbortController();
    setTimeout(() => controller.abort(), 30);
    return watch(get(session, "/silent", { signal: controller.signal }));
  },
  closeInBody(session) {
    const stream = get(session, "/endless");
    return watch(stream.once("data", () => stream.close(http2.constants.NGHTTP2_CANCEL)));
  },
  destroyInUpload(session) {
    const stream = post(session, "/chat");
    stream.write("one\n");
    return watch(stream.once("data", () => stream.destroy()));
  },
  timeoutBeforeResponse(session) {
    const stream = get(session, "/silent");
    stream.setTimeout(40, () => stream.close());
    return watch(stream);
  },
  timeoutInBody(session) {
    const stream = get(session, "/endless");
    return watch(stream.once("data", () => stream.setTimeout(40, () => stream.close())));
  },
  badHeader(session) {
    try {
      return session.request({ connection: "close" });
    } catch ({ code }) {
      return code;
    }
  },
  ping: (session) =>
    new Promise((resolve) =>
      session.ping(Buffer.from("12345678"), (error, _ms, payload) => resolve([error, String(payload)])),
    ),
  closeSession(session) {
    const stream = get(session, "/wait?ms=20");
    return endOf(
      session,
      stream.on("response", () => session.close()),
    );
  },
  destroySession(session) {
    const stream = get(session, "/endless");
    return endOf(
      session,
      stream.once("data", () => session.destroy()),
    );
  },
  serverGoesAway: (session) => endOf(session, get(session, "/goaway")),
  refusedBeforeRequest: () => once(http2.connect(CLOSED), "connect").catch(({ code }) => code),
  async slowReader(session) {
    const stream = post(session, "/echo").end("y".repeat(200_000));
    await once(stream, "response");
    session.close();
    await new Promise((resolve) => setTimeout(resolve, 50));
    return endOf(session, stream);
  },
  refusedConnection() {
    const session = http2.connect(CLOSED);
    return endOf(session, get(session, "/echo"));
  },
};

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(cases)) {
  const session = http2.connect(SERVER);
  await once(session, "connect");
  console.log(name, JSON.stringify(await cases[name](session)));
  session.close();
}
