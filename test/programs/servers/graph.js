// A support agent on LangGraph, whose conversations are kept in PostgreSQL. A refund waits for approval.
import { readFileSync } from "node:fs";
import { tool } from "@langchain/core/tools";
import { END, interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { ChatOpenAI } from "@langchain/openai";
import { z } from "zod";

const prompt = readFileSync("prompt.txt", "utf8");
const refund = tool(
  ({ order }, config) => {
    interrupt({ approve: order });
    config.writer?.({ refunding: order });
    console.error(`effect: refund ${order}`);
    return `Refunded ${order}`;
  },
  { name: "refund", description: "Refunds an order", schema: z.object({ order: z.string() }) },
);
const model = new ChatOpenAI({ model: "gpt-4.1" }).bindTools([refund]);

export const checkpointer = PostgresSaver.fromConnString(process.env.DATABASE_URL);

export const graph = new StateGraph(MessagesAnnotation)
  .addNode("agent", async ({ messages }) => ({
    messages: [await model.invoke([{ role: "system", content: prompt }, ...messages])],
  }))
  .addNode("tools", new ToolNode([refund]))
  .addEdge(START, "agent")
  .addConditionalEdges("agent", ({ messages }) => (messages.at(-1).tool_calls?.length ? "tools" : END))
  .addEdge("tools", "agent")
  .compile({ checkpointer });
