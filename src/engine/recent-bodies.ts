import { type PiecedJson, patchJson, splitJson } from "../analysis/json-pieces.ts";
import { commonEnds, diffText } from "../tape/delta.ts";

/** Enough for an agent, its sub-agents and its side calls. */
const MAX_REMEMBERED = 8;

/** Parses only what a request's body adds to the most similar recent one. The pieces that they share are identical. */
export class RecentBodies {
  /** Most recent first. */
  #recent: { text: string; json: PiecedJson }[] = [];

  read(text: string): PiecedJson {
    const [base] = this.#recent
      .map((request) => ({ request, ends: commonEnds(request.text, text) }))
      .sort((a, b) => b.ends.prefix + b.ends.suffix - a.ends.prefix - a.ends.suffix);
    const patched = base && patchJson(base.request.json, diffText(base.request.text, text, base.ends));
    const json = patched ?? splitJson(text);
    // A request that keeps nearly all of its base is the next turn of that conversation.
    const isContinued = base && base.ends.prefix + base.ends.suffix > 0.9 * base.request.text.length;
    const kept = this.#recent.filter((request) => !isContinued || request !== base.request);
    this.#recent = [{ text, json }, ...kept].slice(0, MAX_REMEMBERED);
    return json;
  }
}
