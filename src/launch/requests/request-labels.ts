import { fieldsAt, type Json } from "../../base/json.ts";
import { bodyMeaning } from "../../engine/kinds/http-body.ts";
import type { RequestHead } from "../../node/servers/exchange.ts";
import type { RequestsConfig } from "../../storage/requests-config.ts";
import { headerOf, type Labels } from "../../tape/events.ts";

/** The session and the user of a request, from the places that the `requests` setting names. */
export function labelsOf(
  head: RequestHead,
  body: () => Buffer,
  config: RequestsConfig,
): Omit<Labels, "type"> {
  const [path = "", query] = head.url.split(/\?(.*)/s);
  let parsed: Json | undefined;

  function valueAt(place: string): unknown {
    const [part, name = ""] = place.split(/\.(.*)/s);
    if (part === "headers") return headerOf(head.headers, name.toLowerCase());
    if (part === "query") return new URLSearchParams(query).get(name);
    if (part === "path") return path.split("/")[Number(name)];
    parsed ??= bodyMeaning(body().toString());
    // A form's field is a list of its values.
    return [fieldsAt(parsed, name)[0]].flat()[0];
  }

  const firstAt = (places: string | string[] = []) =>
    [places]
      .flat()
      .map(valueAt)
      .find((value) => typeof value === "number" || (typeof value === "string" && value !== ""))
      ?.toString();
  return { session: firstAt(config.session), user: firstAt(config.user) };
}

/** The headers that labels are read from. A name such as `x-session-id` would otherwise mark a credential. */
export function labelHeaders({ session = [], user = [] }: RequestsConfig): string[] {
  return [session, user].flat().flatMap((place) => /^headers\.(.*)/s.exec(place.toLowerCase())?.[1] ?? []);
}
