import { requestTitle } from "../../analysis/request.ts";
import { cost, plural } from "../../base/format.ts";
import type { Session } from "../../services/session.ts";
import { localTime } from "./format.ts";
import { messageLines } from "./messages.ts";
import { STATUS_COLOURS, scoreLines } from "./run-summary.ts";
import type { Screen } from "./screen.ts";

/** `retake show --session`. */
export function* sessionLines(screen: Screen, { session, turns }: Session): Generator<string> {
  const users = new Set(turns.flatMap(({ user }) => user ?? []));
  const costs = turns.flatMap(({ totals }) => totals.costUsd ?? []);
  const total = cost({
    costUsd: costs.length > 0 ? costs.reduce((sum, one) => sum + one) : null,
    unpricedCalls: turns.reduce((sum, { totals }) => sum + totals.unpricedCalls, 0),
  });
  const facts = [...Array.from(users, (user) => `user ${user}`), plural(turns.length, "turn"), total];
  yield screen.line([
    [`Session ${session}  `, "bold"],
    [facts.join(" · "), "dim"],
  ]);

  for (const [index, turn] of turns.entries()) {
    const { run, createdAt, request, status, totals, error, forks } = turn;
    const about = [localTime(createdAt), request && requestTitle(request), cost(totals)];
    yield "";
    yield screen.line([
      [`Turn ${index + 1}  ${run}  `, "bold"],
      [`${status}  `, STATUS_COLOURS[status]],
      [about.filter(Boolean).join(" · "), "dim"],
    ]);
    for (const message of turn.messages) yield* messageLines(screen, message, ["  "]);
    if (error) yield* screen.block([["  ✗ ", "red"]], [`${error.name}: ${error.message}`, "red"]);
    yield* scoreLines(screen, turn.scores, "  ");
    if (forks.length > 0) yield screen.line([[`  ${plural(forks.length, "fork")}`, "dim"]]);
  }
}
