import { Worker } from "node:worker_threads";
import { createBirpc } from "birpc";
import { messageOf, RetakeError } from "../../base/errors.ts";
import type { PolicyEvent, PolicyWorker, Ruling } from "./types.ts";

/**
 * Runs the policy in `file` over one run's events, and returns its rulings by the index of their call. Each call of
 * this function starts a new thread, so that the policy and its imports start with no state, as in a new process.
 */
export async function evaluateInThread(file: string, events: PolicyEvent[]): Promise<Map<number, Ruling>> {
  const worker = new Worker(new URL("policy-worker.js", import.meta.url), { stdout: true });
  // Stdout is for the report, so whatever hooks print goes to stderr.
  worker.stdout.on("data", (chunk: Buffer) => process.stderr.write(chunk));
  const rpc = createBirpc<PolicyWorker>(
    {},
    {
      post: (message) => worker.postMessage(message),
      on: (receive) => worker.on("message", receive),
      // No limit: a hook may be slow, and a run may have any number of calls.
      timeout: -1,
    },
  );
  const fail = (problem: string) => rpc.$close(new RetakeError("bad_input", `${file} ${problem}`));
  worker.on("error", (error) => fail(`crashed: ${messageOf(error)}`));
  worker.on("exit", (code) => fail(`exited with ${code}`));
  const exited = new Promise((resolve) => worker.on("exit", resolve));

  // The thread's output is complete only once it has exited.
  const answer = await rpc.evaluate(file, events).finally(() => exited);
  if ("rulings" in answer) return answer.rulings;
  throw new RetakeError("bad_input", answer.problem, answer.hint ? { hint: answer.hint } : {});
}
