// A hand-written loop whose tools nothing captures. Each reports on stderr that it ran.
import { readFileSync, writeFileSync, writeSync } from "node:fs";
import { connect } from "node:net";

const tools = {
  write({ path, text }) {
    writeFileSync(path, text);
    return "written";
  },
  /** Saves the first bytes that a server sends. */
  download: ({ port, path }) =>
    new Promise((resolve) => {
      if (path === process.env.DIE_AT) process.exit(1);
      const socket = connect(port, "127.0.0.1");
      socket.on("error", ({ code }) => resolve(code));
      socket.on("data", (bytes) => {
        writeFileSync(path, bytes);
        resolve(`saved ${bytes}`);
      });
    }),
};

const messages = [{ role: "user", content: "Go" }];
for (;;) {
  const body = JSON.stringify({ model: "m", messages });
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body,
  });
  const { message } = (await response.json()).choices[0];
  messages.push(message);
  if (!message.tool_calls?.length) break;
  for (const { id, function: call } of message.tool_calls) {
    writeSync(2, `effect: ${call.name}\n`);
    const content = await tools[call.name](JSON.parse(call.arguments));
    messages.push({ role: "tool", tool_call_id: id, content });
  }
}
console.log(["a.txt", "b.txt", "page.txt"].map((path) => readFileSync(path, "utf8")).join());
