import { callSafely } from "../../base/warn.ts";
import { nextTurn } from "../../node/platform.ts";
import { unobserved } from "../../node/scope.ts";

/**
 * A thread that waits for a synchronous command answers none of the programs that it serves, and the command may be
 * waiting for one of them. The thread counts as blocked until its event loop turns, so a loop of commands is one wait.
 */

/** Lets programs go on without the thread, and returns the function that undoes this. */
type Block = () => () => void;

const FAILURE = "a child may have to wait for a synchronous command";

const waiting = new Set<Block>();
const begun = new Set<Block>();

/** Has `block` called whenever the thread is about to be blocked, until the returned function is called. */
export function whileBlocked(block: Block): () => void {
  waiting.add(block);
  return () => void waiting.delete(block);
}

export function beforeBlocking(): void {
  for (const block of waiting)
    if (!begun.has(block)) callSafely(FAILURE, () => unobserved(() => begin(block)));
}

function begin(block: Block): void {
  const undo = block();
  begun.add(block);
  void nextTurn().then(() => {
    begun.delete(block);
    callSafely(FAILURE, () => unobserved(undo));
  });
}
