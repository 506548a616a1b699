import { readHeader } from "../../storage/find-run.ts";
import { linkedRuns } from "../../storage/linked-runs.ts";
import type { Store } from "../../storage/store.ts";
import { activityOf, moveInputs, replaceHeader } from "../launched-run.ts";
import { SIBLING_KEY } from "../spec.ts";

/**
 * A Node MCP server that makes a step before its agent's first model call cannot know yet that it is part of an agent
 * in another language. So it has a tape, and may even be the run. This removes such tapes once the command has ended,
 * and returns the run's id. Call it before sealing.
 */
export function removeNodeServers(store: Store, id: string, journalFrom: number): string {
  const root = readHeader(store.tapePath(id));
  const family = [root, ...linkedRuns(store, id, { journalFrom })];
  const unlinked = family.filter(({ parent }) => !parent || parent.key === SIBLING_KEY);
  const supervisor = unlinked.find(({ process }) => process?.entry === "proxy");
  if (!supervisor || family.length === 1 || root.forkedFrom) return id;

  const agent = activityOf(store, supervisor.id);
  const others = family.filter((header) => header !== supervisor).map(({ id }) => activityOf(store, id));
  const servers = others.filter(({ header }) => unlinked.some(({ id }) => id === header.id));
  const areServers =
    agent.callsModel &&
    others.every(({ callsModel }) => !callsModel) &&
    servers.every(({ endedAt }) => endedAt > agent.firstModelCallAt);
  if (!areServers) return id;

  if (supervisor !== root) {
    const { parent: _, ...own } = supervisor;
    moveInputs(store, id, own.id);
    replaceHeader(store, { ...own, name: root.name });
  }
  for (const { header } of others) store.remove(header.id);
  return supervisor.id;
}
