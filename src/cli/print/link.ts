import type { Store } from "../../storage/store.ts";
import { type UiPlace, uiLink } from "../../storage/ui-link.ts";
import { paintFor } from "../terminal.ts";

/** The same place in the web app, if one is running. Never cut to the terminal's width, so that it still opens. */
export function linkLines(store: Store, place: UiPlace): string[] {
  const link = uiLink(store, place);
  return link ? [paintFor(process.stdout).dim(link)] : [];
}
