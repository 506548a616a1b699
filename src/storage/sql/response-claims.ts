import { createHash } from "node:crypto";
import { inBatches } from "../catalog/sql/database.ts";
import type { TeamDatabase } from "./schema.ts";

/**
 * Gives each response of an imported log to the run that asks for it, unless another run has it. Resolves to the
 * responses that other runs have, each with that run. Only hashes are stored, and they go when their run does.
 */
export async function claimResponses(
  database: TeamDatabase,
  project: string,
  runs: ReadonlyMap<string, string>,
): Promise<Map<string, string>> {
  const responses = new Map(Array.from(runs, ([response, run]) => [hashOf(response), { response, run }]));
  const taken = new Map<string, string>();
  // In one order, so that two uploads cannot deadlock.
  for (const batch of inBatches([...responses].sort(([a], [b]) => (a < b ? -1 : 1)))) {
    const claims = batch.map(([hash, { run }]) => ({ hash, project, run }));
    const held = await database.transact(async ({ db }) => {
      await db
        .insertInto("responses")
        .values(claims)
        .onConflict((conflict) => conflict.columns(["hash", "project"]).doNothing())
        .execute();
      const hashes = claims.map(({ hash }) => hash);
      return db
        .selectFrom("responses")
        .selectAll()
        .where("project", "=", project)
        .where("hash", "in", hashes)
        .execute();
    });
    for (const { hash, run } of held) {
      const asked = responses.get(hash);
      if (asked && asked.run !== run) taken.set(asked.response, run);
    }
  }
  return taken;
}

function hashOf(response: string): string {
  return createHash("sha256").update(response).digest("base64url");
}
