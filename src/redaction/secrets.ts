import { identicalPrefix } from "../base/json.ts";

/** Shorter values turn up in ordinary text too often to be replaced safely. */
const MIN_SECRET_LENGTH = 12;
/** Some servers give a new cookie or token with every response, so only the latest of each source are kept. */
const LEARNED_PER_SOURCE = 64;

const SECRET_VARIABLE =
  /(^|_)(KEY|TOKEN|SECRET|PASS|PASSWORD|CREDENTIALS?|AUTH|PAT|DSN|COOKIE)(_|$)|(APIKEY|TOKEN|SECRET|PASSWORD|PASSWD|_PWD)$/i;
const NAMES_A_LOCATION =
  /_(FILE|PATH|DIR|SOCK|URL|URI|ENDPOINT|HOST|NAME)$|^GOOGLE_APPLICATION_CREDENTIALS$/i;
/** SDKs refuse to start without these, however short their value was. */
const NEEDED_TO_START = /_(API_?KEY|TOKEN|ACCESS_KEY|ACCESS_KEY_ID)$/i;
const PASSWORD_IN_URL = /^[a-z][a-z0-9+.-]*:\/\/[^/@:\s]*:([^/\s]+)@/i;

const SECRET_PLACEHOLDER = /<secret:([\w.-]*)(?::(json[234]?|url))?>/g;
const DUMMY = /retake-dummy-([\w.-]+?)-value/;

const inJson = (value: string) => JSON.stringify(value).slice(1, -1);

/** How a value is spelled inside a URL, inside JSON, and inside JSON that is itself a string in JSON. */
const SPELLINGS = {
  json: inJson,
  json2: (value: string) => inJson(inJson(value)),
  json3: (value: string) => inJson(inJson(inJson(value))),
  json4: (value: string) => inJson(inJson(inJson(inJson(value)))),
  url: (value: string) => encodeURIComponent(Buffer.from(value).toString()),
};

export function isSecretVariable(name: string): boolean {
  return /^\w+$/.test(name) && SECRET_VARIABLE.test(name) && !NAMES_A_LOCATION.test(name);
}

/** The fields of OAuth's requests and responses that are credentials, as the protocol and its clients spell them. */
export const TOKEN_FIELD = /(?:access|refresh|id)(?:_t|T)oken|client(?:_s|S)ecret/;

/** The value that replay uses for a secret that is not set. */
export function dummyFor(name: string): string {
  return `retake-dummy-${name}-value`;
}

/** The name of the secret that a dummy in `text` stands for. */
export function dummyIn(text: string): string | undefined {
  return text.includes("retake-dummy-") ? DUMMY.exec(text)?.[1] : undefined;
}

/** The secret values that a process knows, and the placeholders that stand for them on a tape. */
export class Secrets {
  /** Every spelling of every value, with its placeholder. */
  readonly placeholders = new Map<string, string>();
  readonly #values = new Map<string, string>();
  readonly #knownNames = new Set<string>();
  readonly #secretNames: string[] = [];
  readonly #reported = new Set<string>();
  /** The names of the variables at the last scan. Each step scans, so only new names are classified. */
  #scannedNames: string[] = [];
  /** How many values have been learned from each header, parameter or field. */
  readonly #learned = new Map<string, number>();

  /** Learns the secrets in `env`, and returns the names of the secret variables that are new. */
  scan(env: NodeJS.ProcessEnv): string[] {
    const names = Object.getOwnPropertyNames(env);
    if (identicalPrefix(names, this.#scannedNames) < names.length) this.#classify(names, env);
    this.#scannedNames = names;

    const fresh: string[] = [];
    for (const name of this.#secretNames) {
      const value = env[name];
      if (!value) continue;
      this.#add(name, value);
      const needsDummy = value.length >= MIN_SECRET_LENGTH || NEEDED_TO_START.test(name);
      if (needsDummy && !name.startsWith("RETAKE_") && !this.#reported.has(name)) {
        this.#reported.add(name);
        fresh.push(name);
      }
    }
    return fresh;
  }

  /** Notes a credential seen in a header or query, so that it is also removed where a server echoes it. */
  learn(source: string, value: string): void {
    if (value.length < MIN_SECRET_LENGTH || this.placeholders.has(value)) return;
    const stem = source.toLowerCase().replace(/[^\w-]/g, "-");
    const nameOf = (number: number) => (number === 1 ? stem : `${stem}.${number}`);
    let count = (this.#learned.get(stem) ?? 0) + 1;
    // An environment variable may already have this name.
    if (this.#values.has(nameOf(count))) count++;
    this.#learned.set(stem, count);
    this.#add(nameOf(count), value);
    if (count > LEARNED_PER_SOURCE) this.#forget(nameOf(count - LEARNED_PER_SOURCE));
  }

  /** Puts back the value of each placeholder, or a dummy that will be redacted to the same placeholder. */
  restore(text: string): string {
    if (!text.includes("<secret:")) return text;
    return text.replace(
      SECRET_PLACEHOLDER,
      (placeholder, name: string, spelling?: keyof typeof SPELLINGS) => {
        if (name === "") return "<secret:";
        const known = this.#values.get(name);
        const value = known && spelling ? SPELLINGS[spelling](known) : known;
        if (value !== undefined && this.placeholders.has(value)) return value;
        const dummy = dummyFor(spelling ? `${name}.${spelling}` : name);
        this.placeholders.set(dummy, placeholder);
        return dummy;
      },
    );
  }

  #classify(names: string[], env: NodeJS.ProcessEnv): void {
    for (const name of names) {
      if (this.#knownNames.has(name)) continue;
      this.#knownNames.add(name);
      if (isSecretVariable(name)) this.#secretNames.push(name);
      this.#add(`${name}.password`, PASSWORD_IN_URL.exec(env[name] ?? "")?.[1] ?? "");
    }
  }

  #forget(name: string): void {
    this.#values.delete(name);
    for (const [value, placeholder] of this.placeholders) {
      const isItsOwn = placeholder === `<secret:${name}>` || placeholder.startsWith(`<secret:${name}:`);
      if (isItsOwn && !dummyIn(value)) this.placeholders.delete(value);
    }
  }

  #add(name: string, value: string): void {
    if (value.length < MIN_SECRET_LENGTH || this.#values.get(name) === value) return;
    this.#values.set(name, value);
    if (this.placeholders.has(value)) return;
    this.placeholders.set(value, `<secret:${name}>`);
    for (const [spelling, spell] of Object.entries(SPELLINGS)) {
      const spelled = spell(value);
      if (!this.placeholders.has(spelled)) this.placeholders.set(spelled, `<secret:${name}:${spelling}>`);
    }
  }
}

/**
 * Placeholders as they are compared. Two spellings of a secret may coincide, as a dummy's do, and replay numbers
 * learned values differently, since it never sees those of the tools that it skips.
 */
export function comparablePlaceholders(text: string): string {
  return text.replace(SECRET_PLACEHOLDER, (_all, name: string) => `<secret:${name.replace(/\.\d+$/, "")}>`);
}
