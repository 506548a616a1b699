import { count } from "../../base/format.ts";

/** Formats that only the CLI uses. Figures are in `base/format.ts`. */

/** `2026-03-14 09:26:53`, in the reader's time zone. */
export function localTime(iso: string): string {
  const time = new Date(iso);
  const shifted = new Date(time.getTime() - time.getTimezoneOffset() * 60_000);
  return shifted.toISOString().slice(0, 19).replace("T", " ");
}

/** `step 4`, or `steps 2, 4, 6 and 9 more`. */
export function stepList(steps: number[], most = 6): string {
  const more = steps.length > most ? ` and ${count(steps.length - most)} more` : "";
  return `${steps.length === 1 ? "step" : "steps"} ${steps.slice(0, most).join(", ")}${more}`;
}
