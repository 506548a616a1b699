import { encodeValue } from "../../src/tape/values.ts";

export const SOCKET_URL = "ws://127.0.0.1:4100/live";

/** Opens a WebSocket step, for use inside `writeRun`. */
export function openSocket(run, { url = SOCKET_URL, status = 101 } = {}) {
  const n = run.start({ kind: "websocket", name: url, args: { protocols: ["chat"] } });
  run.event({ type: "step.response", n, status, headers: [] });
  return {
    n,
    send: (value) => run.event({ type: "step.send", n, value: encodeValue(value) }),
    receive: (value) => run.event({ type: "step.receive", n, value: encodeValue(value) }),
    close(value = { code: 1000, reason: "bye" }) {
      run.event({ type: "step.send", n, end: true, value });
      run.end(n, { result: value });
    },
  };
}

/** An HTTP step whose request body is streamed as `pieces` of text. */
export function upload(run, pieces, { url = "http://127.0.0.1:4100/files", reply = "stored", ...end } = {}) {
  const n = run.start({ kind: "http", method: "POST", url, streamed: true });
  for (const text of pieces) run.event({ type: "step.send", n, text });
  run.event({ type: "step.send", n, end: true });
  run.event({ type: "step.response", n, status: 200, headers: [["Content-Type", "application/json"]] });
  run.event({ type: "step.receive", n, text: reply });
  run.end(n, end);
}

/** A run with everything that format 2 added. Its steps are: a query, a socket, an upload and a tool. */
export function everyKind(run, { city = "Bergen" } = {}) {
  run.event({ type: "run.input", kind: "request", value: { path: "/plan", body: "a weekend away" } });
  run.end(run.start({ kind: "query", name: "select", args: { sql: "select city from trips" } }), {
    result: [{ city }],
  });

  const socket = openSocket(run);
  socket.send('{"subscribe":"forecast"}');
  for (let hour = 1; hour <= 300; hour++) socket.receive(hour === 150 ? "hailstorm" : `hour ${hour}: rain`);
  socket.receive(Buffer.from([0xff, 0xfe, 0]));
  socket.close();

  upload(run, ["first half, ", "second half"], { trailers: [["grpc-status", "0"]], encoded: ["c2VjcmV0"] });

  const step = run.start({ kind: "tool", name: "save", args: {} });
  const changes = [
    { path: "plan.md", change: "added" },
    { path: "draft.md", change: "removed" },
  ];
  run.event({ type: "files", step, changes });
  run.end(step, { result: "saved" });
  run.event({ type: "files", changes: [{ path: "log.txt", change: "changed" }] });
}
