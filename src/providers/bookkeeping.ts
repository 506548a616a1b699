/** The fields of a model request that a provider uses for billing, caching and abuse reports. No model is shown them. */
export const BOOKKEEPING_FIELDS = [
  "metadata",
  "client_metadata",
  "requestMetadata",
  "user",
  "safety_identifier",
  "prompt_cache_key",
  "session_id",
];
