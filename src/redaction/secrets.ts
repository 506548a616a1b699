import { identicalPrefix } from "../base/json.ts";
import { findByContext } from "./context.ts";
import { Fingerprints } from "./fingerprints.ts";
import { jwtPrefix } from "./jwt.ts";
import { mixesDigits } from "./literals.ts";
import { classOfName, isSecretVariable } from "./names.ts";
import { dummyFor, dummyIn, holdsPlaceholder, SECRET_PLACEHOLDER, stemFor, stemOf } from "./placeholders.ts";
import { Pseudonyms } from "./pseudonyms.ts";
import { RedactedLines } from "./redacted-lines.ts";
import { isShaped, shapedDummyFor } from "./shapes.ts";
import { ENCODINGS, SPELLINGS, type Spelling, spellingsOf, unescaped, WORD_BREAK } from "./spellings.ts";
import { MIN_INDEXED_LENGTH, StringIndex } from "./string-index.ts";
import type { Substitution } from "./substitution.ts";

/** A shorter value is searched for only if it mixes letters and digits, since words turn up in ordinary text. */
const MIN_PLAIN_LENGTH = 12;
/** Some servers give a new cookie or token with every response, so older values are kept only as fingerprints. */
export const MAX_LEARNED = 2048;
const MIN_WHOLE_LENGTH = 4;
export const MIN_TELLING_LENGTH = 6;
const UNNAMED = "<redacted:credential>";
/** SDKs refuse to start, or to check a token, without these, however short their value was. */
const NEEDED_TO_START = /_((API_?|ACCESS_|SIGNING_)KEY|TOKEN|ACCESS_KEY_ID)$|(PASSWORD|SECRET|SECRET_KEY)$/i;
/** A variable of any name may be a URL or a connection string that holds a password. */
const MAY_HOLD_PASSWORD = /:\/\/|;/;

/** A letter or digit beside a short value makes it another word, unless that ends an escape. */
const ENDS_WORD = /(?<!\\|%[\dA-F])[A-Za-z\d]$/;
const STARTS_WORD = /^[A-Za-z\d]/;

/** A value and the name that its placeholder has. */
export interface Secret {
  name: string;
  value: string;
}

/** Whether a value can be replaced wherever it turns up, and not only beside a name that shows what it is. */
export function isDistinctive(value: string): boolean {
  return value.length >= MIN_PLAIN_LENGTH || mixesDigits(value, MIN_INDEXED_LENGTH);
}

/** Whether a value under this name is also removed from what was stored before it was known. */
export function isTelling(name: string, value: string): boolean {
  return isDistinctive(value) || (isShaped(name) && mixesDigits(value, MIN_TELLING_LENGTH));
}

function isNoWord(value: string): boolean {
  return value.length >= MIN_WHOLE_LENGTH && /[^A-Za-z]/.test(value);
}

/** The secret values that a process knows, and the placeholders that stand for them on a tape. */
export class Secrets {
  /** Called for each new value that is searched for. Text that was stored earlier may hold it. */
  onProven: ((secret: Secret) => void) | undefined;
  /** Called with each text that was searched, after its own secrets were learned. */
  onSearched: ((text: string) => void) | undefined;

  /** Whether `restore` has given out a dummy. */
  hasGivenDummy = false;
  readonly pseudonyms: Pseudonyms;

  /** In a fork, the keys of the files that its tools and commands read. */
  readonly redactedLines = new RedactedLines();

  /** A request's credentials whose parts are secrets. One that was also learned whole would get another dummy. */
  readonly inParts = new Set<string>();

  /** Every spelling of every value, with its placeholder. */
  readonly #placeholders = new Map<string, string>();
  readonly #index = new StringIndex();
  /** The indexed spellings that have more than one word, which a stream may cut between words. */
  readonly #phrases = new Set<string>();
  /** A request's credentials that are too short for the index. They are found as whole words, as in `session:abc123`. */
  readonly #shortWords = new Set<string>();
  /** The spellings of the values that were forgotten. They can be removed, but not named or restored. */
  readonly #forgotten = new Fingerprints();
  readonly #variables = new Map<string, string>();
  /** By name, oldest first. */
  readonly #learned = new Map<string, string>();
  /** By source, the highest number that a name has had. */
  readonly #counts = new Map<string, number>();
  /** In a replay, the values that the tape's names are known to stand for. */
  readonly #bound = new Map<string, string>();
  /** The learned names whose values came in a header or a URL. */
  readonly #sent = new Set<string>();
  #version = 0;
  #trusted: "all" | "sent" | "none" = "all";
  readonly #isRestorable: boolean;
  /** A server's secrets, which the runs of its requests share. It holds their variables too. */
  readonly #inherited: Secrets | undefined;
  /** The dummies that look like credentials, each with its name. */
  readonly #shapedDummies = new Map<string, string>();

  readonly #knownNames = new Set<string>();
  readonly #secretNames: string[] = [];
  readonly #reported = new Set<string>();
  /** The names of the variables at the last scan. Each step scans, so only new names are classified. */
  #scannedNames: string[] = [];

  /** Where nothing will be replayed, as in an import, placeholders are `<redacted:…>` and have no numbers. */
  constructor({
    isRestorable = true,
    inherited,
  }: { isRestorable?: boolean; inherited?: Secrets | undefined } = {}) {
    this.#inherited = inherited;
    this.#isRestorable = isRestorable;
    // A replayed server has one request, and must know a stand-in whichever of its tapes gave it to the program.
    const isReplayed = inherited !== undefined && inherited.#trusted !== "all";
    this.pseudonyms = isReplayed ? inherited.pseudonyms : new Pseudonyms(inherited?.pseudonyms);
  }

  /** Goes up whenever there is a new value to search for. */
  get version(): number {
    return this.#version + this.pseudonyms.version + (this.#inherited?.version ?? 0);
  }

  /** Learns the secrets in `env`, and returns the names of the secret variables that are new. */
  scan(env: NodeJS.ProcessEnv): string[] {
    (this.#inherited ?? this).#learnVariables(env, this);
    return this.unreported(env);
  }

  /** The names of the secret variables that are known and set, each the first time that it is asked for. */
  unreported(env: NodeJS.ProcessEnv): string[] {
    const holder = this.#inherited ?? this;
    const fresh = holder.#secretNames.filter(
      (name) =>
        !this.#reported.has(name) && holder.#variables.has(name) && env[name] && !name.startsWith("RETAKE_"),
    );
    for (const name of fresh) this.#reported.add(name);
    return fresh;
  }

  /** `scanner` is told of new values too, since its run may have stored them. */
  #learnVariables(env: NodeJS.ProcessEnv, scanner: Secrets): void {
    const names = Object.getOwnPropertyNames(env);
    if (identicalPrefix(names, this.#scannedNames) < names.length) this.#classify(names, env, scanner);
    this.#scannedNames = names;

    for (const name of this.#secretNames) {
      const value = env[name];
      if (!value) continue;
      const isSecret = value.length >= MIN_PLAIN_LENGTH || NEEDED_TO_START.test(name);
      if (this.#variables.get(name) !== value && (isSecret || (isDistinctive(value) && classOfName(name))))
        this.#addVariable(name, value, scanner);
    }
  }

  /**
   * Notes a credential, so that it is also removed wherever else it turns up. One that is not `isCertain`, such as
   * a session id, stays in what was stored before. `isSent` says that it came in a header or a URL.
   */
  learn(source: string, value: string, { isCertain = true, isSent = false } = {}): void {
    if (value === "" || this.placeholderOf(value) || holdsPlaceholder(value) || dummyIn(value)) return;
    if (this.inParts.has(value)) return;
    const name = this.#newName(source);
    this.add({ name, value });
    if (isSent) this.#sent.add(name);
    if (isCertain && isTelling(name, value)) this.onProven?.({ name, value });
  }

  /** Removes `spelled` as one more form of the secret that `placeholder` stands for, also from what was stored. */
  addForm(placeholder: string, spelled: string): void {
    const [[, , name = "credential"] = []] = placeholder.matchAll(SECRET_PLACEHOLDER);
    if (this.#placeholders.has(spelled)) return;
    this.#addSpellings(name, spelled);
    this.onProven?.({ name, value: spelled });
  }

  /** Takes over a secret that another process, or an earlier part of this one, has learned and named. */
  add({ name, value }: Secret): void {
    this.#learned.set(name, value);
    this.#reserve(name);
    if (!this.#placeholders.has(value)) this.#addSpellings(name, value);
    if (this.#learned.size > MAX_LEARNED) this.#forgetOldest();
  }

  /** Learns a credential as it stands in some text, perhaps escaped, and returns its placeholder. */
  placeholderFor(source: string, text: string): string {
    if (!this.placeholderOf(text)) this.learn(source, unescaped(text));
    this.learn(source, text);
    return this.placeholderOf(text) ?? UNNAMED;
  }

  /** The placeholder of a known secret, in any of its spellings. */
  placeholderOf(text: string): string | undefined {
    return this.#placeholders.get(text) ?? this.#inherited?.placeholderOf(text);
  }

  /** A request's credential that is too short to search for is still found where it is a whole value. */
  placeholderOfShort(text: string): string | undefined {
    const placeholder = text.length < MIN_INDEXED_LENGTH ? this.#placeholders.get(text) : undefined;
    return placeholder && isShaped(placeholder.slice(0, -1)) && isNoWord(text) ? placeholder : undefined;
  }

  /** The known secrets in `text`, overlapping ones too. */
  find(text: string): Substitution[] {
    const found = [...this.#index.find(text), ...this.#forgotten.find(text), ...this.#shortWordsIn(text)];
    const own = found.map(({ start, value }) => ({
      start,
      end: start + value.length,
      replacement: this.#placeholders.get(value) ?? jwtPrefix(value) + UNNAMED,
    }));
    return this.#inherited ? [...own, ...this.#inherited.find(text)] : own;
  }

  /** For text that no rule will search. */
  areIn(text: string): boolean {
    this.onSearched?.(text);
    return this.find(text).length > 0;
  }

  /** Where the longest tail of `text` starts that begins a secret of several words. Its last word is at `lastWord`. */
  openPhraseStart(text: string, lastWord: number): number {
    let from = this.#forgotten.prefixStart(text.slice(0, lastWord));
    for (const value of this.#phrases) {
      let at = text.indexOf(value.charAt(0), Math.max(0, text.length - value.length));
      while (at >= 0 && !value.startsWith(text.slice(at))) at = text.indexOf(value.charAt(0), at + 1);
      if (at >= 0) from = Math.min(from, at);
    }
    return Math.min(from, this.#inherited?.openPhraseStart(text, lastWord) ?? from);
  }

  /** The secrets that came from the environment. */
  get variableValues(): Iterable<string> {
    return this.#allVariables.values();
  }

  /** How many values have been learned and not yet forgotten. */
  get learnedCount(): number {
    return this.#learned.size;
  }

  isVariable(name: string): boolean {
    return this.#allVariables.has(name);
  }

  /** The value that this process gave the name to. */
  valueOf(name: string): string | undefined {
    return this.#allVariables.get(name) ?? this.#learned.get(name);
  }

  /** False where the process has only a dummy, or nothing, for the name. */
  hasValue(name: string): boolean {
    const value = this.valueOf(name);
    return value !== undefined && dummyIn(value) === undefined;
  }

  /** Keeps the names in some stored text from being given to other values. */
  reserveNames(stored: string): void {
    if (!stored.includes("<secret:")) return;
    for (const [, , name = ""] of stored.matchAll(SECRET_PLACEHOLDER)) this.#reserve(name);
  }

  /**
   * A replay may give a learned name to another value than the recording did, so `restore` then waits for `bind`.
   * Headers are not on the tape and cannot be bound, but their names agree if the replay sees every request.
   */
  followTape({ seesEveryRequest }: { seesEveryRequest: boolean }): void {
    this.#trusted = seesEveryRequest ? "sent" : "none";
  }

  /** The program has sent `value` where the tape has the placeholder `name`. */
  bind(name: string, value: string): void {
    if (this.#bound.has(name) || dummyIn(value)) return;
    this.#bound.set(name, value);
    this.learn(stemOf(name), value);
  }

  /** In a replay, `value` takes the place of the secret that had this name. */
  standFor(name: string, value: string): void {
    this.#bound.set(name, value);
    this.#reserve(name);
    this.#addSpellings(name, value);
  }

  /** In a replay, `name` gets the value or dummy that the server's start-up has for `inheritedName`, if it has one. */
  standForInherited(name: string, inheritedName: string): void {
    const [server, dummy = ""] = [this.#inherited, shapedDummyFor(inheritedName)];
    if (!server) return;
    const value = server.isShapedDummy(dummy) ? dummy : server.#bound.get(inheritedName);
    if (value !== undefined) this.standFor(name, value);
    if (value === dummy) this.#shapedDummies.set(dummy, name);
  }

  /** `value` was made from a dummy, and must no more be sent than that. */
  addDummy(source: string, value: string): void {
    this.learn(source, value);
    this.#shapedDummies.set(value, source);
  }

  isShapedDummy(value: string): boolean {
    return this.#shapedDummies.has(value);
  }

  /** The name of a dummy that looks like a credential, if `text` has one in any spelling. */
  shapedDummyIn(text: string): string | undefined {
    if (this.#shapedDummies.size === 0) return undefined;
    const found = this.find(text).map(({ replacement }) => replacement);
    for (const [dummy, name] of this.#shapedDummies) {
      const isSpelled = found.some((placeholder) => placeholder.startsWith(`<secret:${name}:`));
      if (isSpelled || (dummy.length < MIN_WHOLE_LENGTH ? text === dummy : text.includes(dummy))) return name;
    }
    return undefined;
  }

  /** Puts back the value of each placeholder, or a dummy that will be redacted to the same placeholder. */
  restore(stored: string): string {
    const text = this.pseudonyms.restore(this.redactedLines.restore(stored));
    if (!text.includes("<secret:")) return text;
    return text.replace(SECRET_PLACEHOLDER, (_all, jwt = "", name: string, spelling?: Spelling) => {
      if (name === "") return `${jwt}<secret:`;
      const isTrusted = this.#trusted === "all" || (this.#trusted === "sent" && this.#sent.has(name));
      const learned = isTrusted ? this.#learned.get(name) : undefined;
      const value = this.#allVariables.get(name) ?? this.#bound.get(name) ?? learned;
      if (value === undefined || dummyIn(value)) return jwt + this.#dummy(name, spelling);
      return spelling ? SPELLINGS[spelling](value) : value;
    });
  }

  get #allVariables(): Map<string, string> {
    return (this.#inherited ?? this).#variables;
  }

  #shortWordsIn(text: string): { start: number; value: string }[] {
    const found = [];
    for (const value of this.#shortWords) {
      for (let start = text.indexOf(value); start >= 0; start = text.indexOf(value, start + 1)) {
        const [before, after] = [
          text.slice(Math.max(0, start - 3), start),
          text.charAt(start + value.length),
        ];
        if (!ENDS_WORD.test(before) && !STARTS_WORD.test(after)) found.push({ start, value });
      }
    }
    return found;
  }

  #dummy(name: string, spelling: Spelling | undefined): string {
    this.hasGivenDummy = true;
    this.#reserve(name);
    const shaped = shapedDummyFor(name);
    if (shaped !== undefined) {
      if (!this.#shapedDummies.has(shaped)) this.#addSpellings(name, shaped);
      this.#shapedDummies.set(shaped, name);
      return spelling ? SPELLINGS[spelling](shaped) : shaped;
    }
    if (!this.#placeholders.has(dummyFor(name))) this.#addSpellings(name, dummyFor(name));
    if (!spelling || spelling in ENCODINGS)
      return spelling ? SPELLINGS[spelling](dummyFor(name)) : dummyFor(name);
    // A dummy needs no escapes, so the spelling goes into its name.
    const dummy = dummyFor(`${name}.${spelling}`);
    this.#addSpelling(dummy, `<secret:${name}:${spelling}>`, true);
    return dummy;
  }

  #classify(names: string[], env: NodeJS.ProcessEnv, scanner: Secrets): void {
    for (const name of names) {
      if (this.#knownNames.has(name)) continue;
      this.#knownNames.add(name);
      if (isSecretVariable(name)) this.#secretNames.push(name);
      const value = env[name] ?? "";
      const [inner] = /^\w+$/.test(name) && MAY_HOLD_PASSWORD.test(value) ? findByContext(value) : [];
      if (inner)
        this.#addVariable(`${name}.password`, unescaped(value.slice(inner.start, inner.end)), scanner);
    }
  }

  /** A variable's name replaces a learned one, since replay can restore it. */
  #addVariable(name: string, value: string, scanner: Secrets): void {
    const isNamed = [...this.#variables.values()].includes(value);
    this.#variables.set(name, value);
    if (isNamed) return;
    this.#addSpellings(name, value);
    if (!isDistinctive(value) || dummyIn(value)) return;
    for (const { onProven } of new Set([this, scanner])) onProven?.({ name, value });
  }

  #addSpellings(name: string, value: string): void {
    const isOfRequest = isShaped(name) && isNoWord(value);
    const isSearched = isDistinctive(value) || (isOfRequest && value.length >= MIN_INDEXED_LENGTH);
    // A short number also turns up as a count or a price.
    if (isOfRequest && !isSearched && /[A-Za-z]/.test(value)) {
      this.#shortWords.add(value);
      this.#version++;
    }
    for (const [spelled, spelling] of spellingsOf(value, { isEncoded: isSearched })) {
      const kept = spelling ? "" : jwtPrefix(value);
      const placeholder = this.#isRestorable
        ? `<secret:${name}${spelling && `:${spelling}`}>`
        : `<redacted:${stemOf(name).replaceAll(".", "-")}>`;
      this.#addSpelling(spelled, kept + placeholder, isSearched);
    }
  }

  #addSpelling(spelled: string, placeholder: string, isSearched: boolean): void {
    if (isSearched && !this.#placeholders.has(spelled)) {
      this.#index.add(spelled);
      this.#version++;
      if (spelled.search(WORD_BREAK) >= 0) this.#phrases.add(spelled);
    }
    this.#placeholders.set(spelled, placeholder);
  }

  #newName(source: string): string {
    const stem = stemFor(source);
    for (;;) {
      const count =
        Math.max(this.#counts.get(stem) ?? 0, (this.#inherited ?? this).#counts.get(stem) ?? 0) + 1;
      this.#counts.set(stem, count);
      const name = count === 1 ? stem : `${stem}.${count}`;
      if (!this.isVariable(name)) return name;
    }
  }

  #reserve(name: string): void {
    const stem = stemOf(name);
    const count = Number(name.slice(stem.length + 1)) || 1;
    this.#counts.set(stem, Math.max(count, this.#counts.get(stem) ?? 0));
  }

  #forgetOldest(): void {
    const [[name, value] = ["", ""]] = this.#learned;
    this.#learned.delete(name);
    this.#sent.delete(name);
    this.#shortWords.delete(value);
    if ([...this.#variables.values()].includes(value)) return;
    const wasSearched = isDistinctive(value);
    for (const spelled of spellingsOf(value, { isEncoded: wasSearched }).keys()) {
      this.#placeholders.delete(spelled);
      this.#index.delete(spelled);
      this.#phrases.delete(spelled);
      if (!wasSearched) continue;
      this.#forgotten.add(spelled);
      for (const { index } of spelled.matchAll(WORD_BREAK))
        this.#forgotten.addPrefix(spelled.slice(0, index + 1));
    }
  }
}
