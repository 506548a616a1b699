import { readFileSync } from "node:fs";
import { openai } from "@ai-sdk/openai";
import { convertToModelMessages, generateId, stepCountIs, streamText, tool } from "ai";
import { after } from "next/server";
import { z } from "zod";
import { pool, ready } from "../../../lib/db.js";

const lookup = tool({
  inputSchema: z.object({ item: z.string() }),
  async execute({ item }) {
    console.error(`effect: lookup ${item}`);
    return (await pool.query("select $1::text as item, random() as price", [item])).rows[0];
  },
});

export async function POST(request) {
  const { id, text } = await request.json();
  await ready();
  const { rows } = await pool.query("select message from messages where chat = $1 order by n", [id]);
  const asked = { id: crypto.randomUUID(), role: "user", parts: [{ type: "text", text }] };
  const messages = [...rows.map(({ message }) => message), asked];
  const result = streamText({
    model: openai.chat("gpt-4o"),
    system: `${readFileSync("prompt.txt", "utf8")} It is ${new Date().toISOString().slice(0, 16)}.`,
    messages: await convertToModelMessages(messages),
    tools: { lookup },
    stopWhen: stepCountIs(3),
  });
  after(() => pool.query("insert into audit values ($1, now())", [crypto.randomUUID()]));
  return result.toUIMessageStreamResponse({
    originalMessages: messages,
    generateMessageId: generateId,
    async onFinish({ responseMessage }) {
      for (const message of [asked, responseMessage])
        await pool.query("insert into messages (chat, message) values ($1, $2)", [id, message]);
    },
  });
}
