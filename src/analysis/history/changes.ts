import { identicalPrefix, type Json, type JsonObject } from "../../base/json.ts";
import type { Message, ModelRequest, ToolDefinition } from "../../tape/messages.ts";
import { align, gapsBetween } from "../align.ts";
import type { ContextChanges, MessageEdit } from "../types.ts";
import { lastingDigestOf, sameJson } from "../values.ts";

type Setup = Omit<ModelRequest, "messages">;

/** If there is no earlier call, tools and settings are reported as unchanged. */
export function changesBetween(
  earlier: (Setup & { n: number }) | undefined,
  later: Setup,
  edits: MessageEdit[],
): ContextChanges {
  return {
    previous: earlier?.n ?? null,
    edits,
    tools: toolChanges(earlier?.tools ?? later.tools, later.tools),
    settings: earlier ? settingChanges(settingsOf(earlier), settingsOf(later)) : [],
  };
}

/** The edits that turn one list of messages into another. Fast when both lists share most of their objects. */
export function messageEdits(before: readonly Message[], after: readonly Message[]): MessageEdit[] {
  let kept = identicalPrefix(before, after);
  while (kept < before.length && sameJson(before[kept], after[kept])) kept++;
  const [was, now] = [before.slice(kept), after.slice(kept)];
  const pairs = was.length > 0 ? align(was.map(lastingDigestOf), now.map(lastingDigestOf)) : [];
  return Array.from(gapsBetween(pairs, [was.length, now.length]), ({ from, to }) => ({
    at: kept + from[1],
    removed: was.slice(from[0], to[0]),
    added: now.slice(from[1], to[1]),
  }));
}

export function settingsOf({ model, settings }: Setup): JsonObject {
  return { model, ...settings };
}

function toolChanges(before: ToolDefinition[], after: ToolDefinition[]): ContextChanges["tools"] {
  if (sameJson(before, after)) return { added: [], removed: [], changed: [] };
  const was = new Map(before.map((tool) => [tool.name, tool]));
  const now = new Map(after.map((tool) => [tool.name, tool]));
  return {
    added: [...now.keys()].filter((name) => !was.has(name)),
    removed: [...was.keys()].filter((name) => !now.has(name)),
    changed: [...now.keys()].filter((name) => was.has(name) && !sameJson(was.get(name), now.get(name))),
  };
}

function settingChanges(before: JsonObject, after: JsonObject): ContextChanges["settings"] {
  return Object.keys({ ...before, ...after })
    .filter((name) => !sameJson(before[name], after[name]))
    .map((name) => ({
      name,
      ...(Object.hasOwn(before, name) && { from: before[name] as Json }),
      ...(Object.hasOwn(after, name) && { to: after[name] as Json }),
    }));
}
