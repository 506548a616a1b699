// The worker thread that indexes a folder, or compares or exports long runs. See services/project/background-worker.ts.
import { type MessagePort, parentPort } from "node:worker_threads";
import { connect } from "./services/project/worker-rpc.ts";
import { createWorkerTasks } from "./services/project/worker-tasks.ts";

connect(parentPort as MessagePort, createWorkerTasks());
