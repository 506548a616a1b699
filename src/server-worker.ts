// The worker thread that indexes a store, or compares or exports long runs, for a server. See server/thread.ts.
import { answerCalls } from "./server/thread.ts";
import { TASKS } from "./server/thread-tasks.ts";

answerCalls(TASKS);
