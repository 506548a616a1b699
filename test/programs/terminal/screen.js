// A full-screen chat: raw keys, a cursor query, a clock that redraws, and Enter that a paste swallows.
const { stdin, stdout } = process;
if (!stdin.isTTY || !stdout.isTTY) throw new Error("Not a terminal");
let [line, status, row, lastKeyAt] = ["", "", undefined, 0];
const draw = () => stdout.write(`\x1b[H\x1b[2J${process.hrtime.bigint()}\n${status}\n> ${line}`);

async function send() {
  const content = `${line} (${stdout.columns}x${stdout.rows}, row ${row})`;
  line = "";
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: "gpt-4.1", messages: [{ role: "user", content }] }),
  });
  status = `model: ${(await response.json()).choices[0].message.content}`;
  draw();
}

stdin.setRawMode(true).setEncoding("utf8");
stdout.on("resize", draw).write("\x1b[?1049h\x1b[?1004h\x1b[6n");
stdin.on("data", (keys) => {
  if (keys === (process.env.QUIT ?? "\x04")) {
    stdout.write("\x1b[?1004l\x1b[?1049l");
    process.exit(0);
  }
  // Node's own clock of the event loop is one that a replay does not serve.
  const now = performance.eventLoopUtilization().idle;
  if (keys.endsWith("R") && row === undefined) [row, status] = [keys.slice(2, -3), "ready"];
  else if (keys === "\r" && now - lastKeyAt > 50) send();
  else line = keys === "\x7f" ? line.slice(0, -1) : line + keys;
  lastKeyAt = now;
  draw();
});
