import { messageOf, RetakeError } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import { warnOnce } from "../../base/warn.ts";
import { activeRun } from "../host.ts";
import { hasStarted } from "./guard.ts";
import type { Call, CallResult, Hook, ModelSpend } from "./types.ts";

const UNITS = ["calls", "tokens", "usd"] as const;
const SETTINGS = [...UNITS, "inFlight", "name", "tools", "estimate", "actual", "whenDenied"];

/** Tolerance for floating-point sums, so that three costs of $0.10 fit in $0.30. */
const ROUNDING = 1e-9;

export type Amounts = Record<"calls" | "tokens" | "usd", number>;

/** `calls`, `tokens` and `usd` cap the total spent. */
export interface BudgetOptions extends Partial<Amounts> {
  /** Caps on what running calls may hold reserved at once. */
  inFlight?: Partial<Amounts>;
  name?: string;
  /** The tools that the budget applies to. All, by default. */
  tools?: readonly string[];
  /** What to reserve before a call. The default is `{ calls: 1 }`. */
  estimate?(call: Call): Partial<Amounts> | undefined;
  /** What a completed call really cost. Its estimate, by default. */
  actual?(result: CallResult): Partial<Amounts> | undefined;
  whenDenied?: "terminate" | "skip";
}

export interface Budget extends Hook {
  readonly spent: Amounts;
  readonly inFlight: Amounts;
  /** `Infinity` where there is no cap. */
  readonly remaining: Amounts;
  /** Resets `spent` to zero. Running calls keep their reservations. */
  refill(): void;
}

interface Account {
  spent: Amounts;
  reservations: Map<Call, Amounts>;
}

/**
 * Returns a hook that caps calls, tokens and dollars. Each recorded run has an account of its own.
 *
 * @throws {RetakeError} `bad_usage` if an option is unknown, or a cap is not a number of 0 or more.
 * @example
 * import { budget, dispatch } from "retake/hooks";
 *
 * const cap = budget({ calls: 5 });
 * await dispatch({ tools: { ping: () => "pong" }, calls: [{ name: "ping" }], hooks: [cap] });
 * console.log(cap.remaining.calls); // 4
 */
export function budget(options: BudgetOptions): Budget {
  checkOptions(options);
  const name = options.name ?? "budget";
  const accounts = new WeakMap<object, Account>();
  const outsideAnyRun = {};
  // An iterator can end in another async context than the one that reserved for it.
  const holders = new WeakMap<Call, Account>();

  function account(): Account {
    const key = activeRun() ?? outsideAnyRun;
    const found = accounts.get(key) ?? { spent: sum([]), reservations: new Map() };
    accounts.set(key, found);
    return found;
  }

  function appliesTo(call: Call): boolean {
    return options.tools?.includes(call.name) ?? true;
  }

  function estimate(call: Call): Amounts {
    return priced({ calls: 1, tokens: 0, usd: 0 }, () => options.estimate?.(call));
  }

  function denial(call: Call, cost: Amounts, { spent, reservations }: Account): string | undefined {
    const held = sum(reservations.values());
    for (const unit of UNITS) {
      const denied = `budget denied \`${call.name}\` at cost ${shown(cost[unit])}`;
      const total = options[unit] ?? Infinity;
      const used = spent[unit] + held[unit];
      // Model calls spend too, so a tool that costs nothing stops once nothing is left.
      if (used + cost[unit] > total + ROUNDING || spent[unit] >= total) {
        return `${denied}: ${shown(used)} of ${total} ${unit} used`;
      }
      const atOnce = options.inFlight?.[unit] ?? Infinity;
      if (held[unit] + cost[unit] > atOnce + ROUNDING) {
        return `${denied}: ${shown(held[unit])} of ${atOnce} ${unit} in flight`;
      }
    }
    return undefined;
  }

  function release(call: Call, charge: (reserved: Amounts) => Partial<Amounts>): void {
    const holder = holders.get(call);
    const reserved = holder?.reservations.get(call);
    if (!holder || !reserved) return;
    holder.spent = sum([holder.spent, charge(reserved)]);
    holder.reservations.delete(call);
  }

  function spend(call: ModelSpend): void {
    const holder = account();
    holder.spent.tokens += call.usage.inputTokens + call.usage.outputTokens;
    if (options.usd === undefined) return;
    const { model, costUsd } = call;
    if (costUsd !== null) holder.spent.usd += costUsd;
    else
      warnOnce(`"${name}" counts no dollars for ${model ?? "a model"}: give its price in retake.config.json`);
  }

  return {
    name,

    before(call) {
      if (!appliesTo(call)) return { action: "continue" };
      const cost = estimate(call);
      const holder = account();
      const reason = denial(call, cost, holder);
      if (reason && options.whenDenied === "skip") return { action: "skip", output: reason, reason };
      if (reason) return { action: "terminate", reason };
      holder.reservations.set(call, cost);
      holders.set(call, holder);
      return { action: "continue" };
    },

    after(result, { status }) {
      release(result.call, (reserved) =>
        status === "completed" ? priced(reserved, () => options.actual?.(result)) : {},
      );
    },

    cleanup(call) {
      // A tool that ran and failed still counts as a call, or it could be retried without end.
      release(call, ({ calls }) => (hasStarted(call) ? { calls } : {}));
    },

    served(result, { status }) {
      if (!appliesTo(result.call)) return;
      const cost = estimate(result.call);
      const charge =
        status === "completed" ? priced(cost, () => options.actual?.(result)) : { calls: cost.calls };
      const holder = account();
      holder.spent = sum([holder.spent, charge]);
    },

    ...((options.tokens !== undefined || options.usd !== undefined) && { spend }),

    get spent() {
      return { ...account().spent };
    },

    get inFlight() {
      return sum(account().reservations.values());
    },

    get remaining() {
      const { spent, reservations } = account();
      const used = sum([spent, ...reservations.values()]);
      return amounts((unit) => Math.max(0, (options[unit] ?? Infinity) - used[unit]));
    },

    refill() {
      account().spent = sum([]);
    },
  };
}

function amounts(of: (unit: keyof Amounts) => number): Amounts {
  return { calls: of("calls"), tokens: of("tokens"), usd: of("usd") };
}

function sum(parts: Iterable<Partial<Amounts>>): Amounts {
  const list = [...parts];
  return amounts((unit) => list.reduce((total, part) => total + (part[unit] ?? 0), 0));
}

function shown(amount: number): number {
  return Number(amount.toFixed(6));
}

/** The amounts that a user's callback returns, with `defaults` for those left out. */
function priced(defaults: Amounts, ask: () => Partial<Amounts> | undefined): Amounts {
  try {
    const given = ask() ?? {};
    checkAmounts(given, UNITS, "a cost");
    return amounts((unit) => given[unit] ?? defaults[unit]);
  } catch (error) {
    throw new Error(`budget failed: ${messageOf(error)}`, { cause: error });
  }
}

function checkOptions(options: BudgetOptions): void {
  checkAmounts(options, SETTINGS, "a budget");
  checkAmounts(options.inFlight ?? {}, UNITS, "a budget's inFlight");
  if (![undefined, "terminate", "skip"].includes(options.whenDenied)) {
    throw new RetakeError("bad_usage", 'a budget\'s whenDenied must be "terminate" or "skip"');
  }
}

/** Unknown keys are refused, since a mistyped cap would otherwise cap nothing. */
function checkAmounts(given: unknown, known: readonly string[], what: string): void {
  function refuse(problem: string): never {
    throw new RetakeError("bad_usage", `${what} ${problem}`, { hint: `It takes ${known.join(", ")}.` });
  }

  if (!isRecord(given) || "then" in given) refuse("must be a plain object");
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  if (unknown) refuse(`has no setting named \`${unknown}\``);
  for (const unit of UNITS) {
    const amount = given[unit] ?? 0;
    if (typeof amount !== "number" || !(amount >= 0)) refuse(`needs \`${unit}\` to be a number, 0 or more`);
  }
}
