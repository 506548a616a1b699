// An SDK that only `withRetake` captures in a bundle, on a host with no preload.

import { after } from "next/server";
import OpenAI from "openai";
import { flush, recorded } from "retake";

function lookup({ item }) {
  console.error(`effect: lookup ${item}`);
  return Math.random();
}

export const POST = recorded(async (request) => {
  const messages = [{ role: "user", content: (await request.json()).text }];
  const tools = [
    { type: "function", function: { function: lookup, name: "lookup", parse: JSON.parse, parameters: {} } },
  ];
  after(flush);
  return Response.json(
    await new OpenAI().chat.completions.runTools({ model: "gpt-4o", messages, tools }).finalContent(),
  );
});
