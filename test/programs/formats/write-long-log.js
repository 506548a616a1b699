// usage: node write-long-log.js FILE TURNS. Writes a Claude Code log whose every turn reads 20 KB of new text.
import { createHash } from "node:crypto";
import { appendFileSync } from "node:fs";

const [path, turns] = process.argv.slice(2);

function append(type, uuid, message) {
  appendFileSync(path, `${JSON.stringify({ type, uuid, sessionId: "long", message })}\n`);
}

append("user", "start", { content: "Read every file" });
for (let turn = 0; turn < Number(turns); turn++) {
  const id = `call-${turn}`;
  const content = `${createHash("sha256").update(id).digest("hex")}\n`.repeat(308);
  append("assistant", `a-${turn}`, {
    id: `msg-${turn}`,
    model: "claude-sonnet-4-5",
    content: [{ type: "tool_use", id, name: "Read", input: { turn } }],
    usage: { input_tokens: 10, output_tokens: 1 },
  });
  append("user", `u-${turn}`, { content: [{ type: "tool_result", tool_use_id: id, content }] });
}
