// Tools that leave a trace on stderr and never give the same answer twice, so that a second run shows.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";

export function trace(line) {
  process.stderr.write(`effect: ${line}\n`);
}

export const parameters = z.object({ item: z.string() });

export async function lookup({ item }) {
  trace(`lookup ${item}`);
  await sleep(item.startsWith("slow") ? 40 : 0);
  return `${item} is on shelf ${randomUUID()}`;
}

export async function reserve({ item }) {
  trace(`reserve ${item}`);
  throw new RangeError(`No ${item} left, ticket ${randomUUID()}`);
}

export const tools = [lookup, reserve].map((execute) => ({
  name: execute.name,
  description: `Runs ${execute.name}`,
  parameters,
  execute,
}));
