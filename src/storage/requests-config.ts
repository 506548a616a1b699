import { isRecord } from "../base/json.ts";

/** The `requests` setting: how a server's requests are recorded. */
export interface RequestsConfig {
  /** Where the request names it, such as `body.id`. Of a list, the first place that has a value counts. */
  session?: string | string[];
  user?: string | string[];
  /** The share of requests that are kept, from 0 to 1. */
  sample?: number;
  /** Whether a failed request is kept although it is not in the sample. True by default. */
  keepFailed?: boolean;
}

const PLACE = /^((body|headers|query)\.\S+|path\.[1-9]\d*)$/;
/** A label is stored as it is, and these always hold a credential. */
const CREDENTIAL_PLACE = /^headers\.(cookie|(proxy-)?authorization|(x-)?api-key)$/i;

const isPlace = (place: unknown) =>
  typeof place === "string" && PLACE.test(place) && !CREDENTIAL_PLACE.test(place);
const arePlaces = (value: unknown) => [value].flat().every(isPlace);

const CHECKS: Record<keyof RequestsConfig, (value: unknown) => boolean> = {
  session: arePlaces,
  user: arePlaces,
  sample: (value) => typeof value === "number" && value >= 0 && value <= 1,
  keepFailed: (value) => typeof value === "boolean",
};

/** The faulty part, as in `.sample`, or an empty text where that is all of it. */
export function faultInRequests(config: unknown): string | undefined {
  if (!isRecord(config)) return "";
  const isValid = (name: string) =>
    Object.hasOwn(CHECKS, name) && CHECKS[name as keyof RequestsConfig](config[name]);
  const faulty = Object.keys(config).find((name) => !isValid(name));
  return faulty === undefined ? undefined : `.${faulty}`;
}
