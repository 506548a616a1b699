import { createOpenAI } from "@ai-sdk/openai";
import { decide } from "retake";
import { createAgent } from "retake/agent";
import { z } from "zod";
import hooks from "./policy.js";

const ORDERS = { "A-1042": { item: "espresso machine", usd: 480, daysSinceDelivery: 6 } };
const RETURN_WINDOW_DAYS = 30;

// model.js listens here. Set OPENAI_BASE_URL and OPENAI_API_KEY to use a real provider.
const openai = createOpenAI({
  baseURL: process.env.OPENAI_BASE_URL ?? "http://127.0.0.1:4141/v1",
  apiKey: process.env.OPENAI_API_KEY ?? "none",
});

const tools = {
  look_up_order: {
    description: "Finds an order by its number",
    inputSchema: z.object({ order: z.string() }),
    execute: ({ order }) => ORDERS[order] ?? "No such order",
  },
  refund: {
    description: "Pays money back to the customer",
    inputSchema: z.object({ order: z.string(), usd: z.number() }),
    execute: ({ usd }) => ({ refunded: true, usd }),
  },
  escalate: {
    description: "Hands the ticket to a person",
    inputSchema: z.object({ order: z.string(), summary: z.string() }),
    execute({ order }) {
      const inTime = ORDERS[order]?.daysSinceDelivery <= RETURN_WINDOW_DAYS;
      const queue = decide({
        options: ["managers", "warranty"],
        chosen: inTime ? "managers" : "warranty",
        rationale: `The order is ${inTime ? "inside" : "outside"} the ${RETURN_WINDOW_DAYS}-day return window`,
        meta: { order },
      });
      queue.setOutcome("Ticket T-7 opened");
      return { ticket: "T-7", queue: queue.chosen };
    },
  },
};

const agent = createAgent({
  name: "refunds",
  system: "You handle refund requests. Look the order up first, and escalate what you cannot settle.",
  model: openai.chat("gpt-4o"),
  fallbacks: [openai.chat("gpt-4o-mini")],
  retries: { escalateAfter: 1 },
  breaker: { tripAfter: 1 },
  tools,
  hooks,
  observers: [
    {
      onRetry: ({ model, waitMs }) => console.log(`${model} is busy; trying again in ${waitMs} ms`),
      onFallback: ({ from, to }) => console.log(`falling back from ${from} to ${to}`),
      onToolPost: ({ tool, isError }) => console.log(`${tool}: ${isError ? "not done" : "done"}`),
    },
  ],
});

const { text } = await agent.run("Order A-1042 arrived broken. I want my money back.");
console.log(text);
