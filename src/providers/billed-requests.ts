import { providerOfHost } from "./hosts.ts";

/** The requests and sockets that a provider bills and that no codec reads, such as those for images and speech. */

/** Paths that only model providers have. */
const AT_ANY_HOST = [
  /\/(?:images\/(?:generations|edits|variations)|audio\/(?:speech|transcriptions|translations))$/,
  /\/models\/[^/]+:(?:embedContent|batchEmbedContents|batchGenerateContent|predict|predictLongRunning)$/,
  /\/model\/.+\/invoke(?:-with-\w+-stream)?$/,
];

/** Paths that other services use too. */
const AT_PROVIDER_HOST = [
  /\/(?:videos(?:\/edits|\/extensions|\/[^/]+\/remix)?|batches|async-invoke|embed|rerank|ocr|decisions)$/,
  /\/threads\/(?:[^/]+\/)?runs$/,
  /\/sessions(?:\/[^/]+\/events)?$(?<!\/realtime\/sessions)/,
  /\/live$|\/realtime\/calls$/,
  /\/chat\/completions$|\/responses$|\/v1\/messages$|:(?:streamG|g)enerateContent$/,
];

export function isBilledAddress(url: string): boolean {
  const path = url.replace(/\/?(?:[?#].*)?$/s, "");
  const matches = (pattern: RegExp) => pattern.test(path);
  return AT_ANY_HOST.some(matches) || (AT_PROVIDER_HOST.some(matches) && providerOfHost(url) !== undefined);
}
