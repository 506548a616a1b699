import { useState } from "react";
import type { ForkDraft } from "./fork-request.ts";

/** The fields that differ from `original` are kept for as long as the tab lives, also after the fork has run. */
export function useForkDraft(run: string, step: number, original: ForkDraft) {
  const key = `retake.fork.${run}.${step}`;
  const [edits, setEdits] = useState<Partial<ForkDraft>>(() => {
    try {
      return JSON.parse(sessionStorage.getItem(key) ?? "{}");
    } catch {
      return {};
    }
  });
  const draft = { ...original, ...edits };

  function change(changes: Partial<ForkDraft>) {
    const fields = Object.entries({ ...draft, ...changes });
    const next = Object.fromEntries(
      fields.filter(([name, value]) => value !== original[name as keyof ForkDraft]),
    );
    setEdits(next);
    try {
      sessionStorage.setItem(key, JSON.stringify(next));
    } catch {
      // Storage is disabled or full, so the edit lasts only while the dialog is open.
    }
  }
  return { draft, edits, change };
}
