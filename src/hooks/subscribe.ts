import { addSubscriber, type SubscribeOptions, type Subscriber } from "../events/bus.ts";

/** Hands every envelope to `subscriber`, until the returned function is called. */
export function subscribe(subscriber: Subscriber, options?: SubscribeOptions): () => void {
  return addSubscriber(subscriber, options);
}
