type RawEvent = Record<string, unknown>;

/** The fields of `step.start` that every kind has. */
const COMMON_FIELDS = new Set(["type", "t", "n", "kind", "parent", "reused", "name"]);
const KNOWN_KINDS = new Set<unknown>(["http", "model", "tool", "effect", "websocket"]);

/** `UPGRADES[i]` rewrites an event of format `i + 1` to the next format. */
const UPGRADES: ((event: RawEvent) => void)[] = [
  function fromFormat1(event) {
    if (event.type === "step.chunk" || event.type === "step.yield") event.type = "step.receive";
  },
];

/** Rewrites in place an event that was just parsed from a tape of `version`, to the form that readers know. */
export function upgradeEvent(event: RawEvent, version: number): void {
  for (let from = Math.max(1, version); from <= UPGRADES.length; from++) UPGRADES[from - 1]?.(event);
  if (event.type === "step.start" && !KNOWN_KINDS.has(event.kind)) showAsCall(event);
}

/** A kind from a later release is read as a call. Where it has no arguments, its own fields serve as those. */
function showAsCall(start: RawEvent): void {
  if (start.args === undefined) {
    start.args = Object.fromEntries(Object.entries(start).filter(([field]) => !COMMON_FIELDS.has(field)));
  }
  if (typeof start.name !== "string") start.name = start.kind;
}
