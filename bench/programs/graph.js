import { END, MessagesDeltaValue, START, StateGraph, StateSchema } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";

export const THREAD = { thread_id: "bench" };

/** The agent loop as a graph. With `database`, it keeps LangGraph's delta checkpoints in that SQLite file. */
export function compileGraph({ database, model, tool, isDone }) {
  return new StateGraph(new StateSchema({ messages: MessagesDeltaValue }))
    .addNode("model", model)
    .addNode("tool", tool)
    .addEdge(START, "model")
    .addEdge("model", "tool")
    .addConditionalEdges("tool", () => (isDone() ? END : "model"))
    .compile({ checkpointer: database && SqliteSaver.fromConnString(database) });
}
