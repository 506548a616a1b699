import type { Store } from "../../storage/store.ts";
import { type UiPlace, uiLink } from "../../storage/ui-link.ts";
import { paintFor } from "../terminal.ts";

/** A link to the same view in the web app, if it is running. The link is never truncated, so that it still opens. */
export function linkLines(store: Store, place: UiPlace): string[] {
  const link = uiLink(store, place);
  return link ? [paintFor(process.stdout).dim(link)] : [];
}
