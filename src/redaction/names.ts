/** What the name of a variable, field or flag says about its value. */

/**
 * `password`: any literal value is a credential. `token`: one that mixes letters and digits is. `key`: only a long
 * random one is, since most keys are lookup keys.
 */
export type NameClass = "password" | "token" | "key";

/** Every credential's name has one of these, so text without one needs no closer look. */
export const NAME_WORD =
  /pass|pwd|secret|token(?:(?!s)|(?<=(?:access|api|auth|refresh|bearer)[_-]?token))|key|credential|auth(?!or(?!iz))|cookie|_p(?:at|w)\b/i;

const VARIANT =
  /(?:_?\d+|_(?:base|value|string|data|old|new|prod|production|staging|dev|test|live|primary|secondary|confirmation|b64|hex))+$/;
const CLASSES: [NameClass, RegExp][] = [
  ["password", /(?:password|passwd|passphrase|passcode|secret|(?:^|_)(?:pwd|authorization))$/],
  ["password", /(?:db|database|pg|mysql|redis|mongo|rabbitmq|smtp|mail|ftp|ldap|admin|root|user)_?pass$/],
  ["password", /(?:api|access|secret|private|signing|encryption|master|account|license|subscription)_?key$/],
  ["password", /(?:access|refresh|auth|api|session|bearer|bot|security|private|(?:^|_)id)_?token$/],
  // A query of a users table brings these along, and they can be cracked offline.
  ["token", /(?:password|passwd)_?(?:hash|digest)$/],
  ["token", /(?:token|(?:^|_)(?:pass|auth|credentials?|cookie)|_pat|_pw)$/],
  ["key", /._key$/],
  // A name may go on to say whose credential it is, as `API_KEY_OPENAI` does.
  [
    "key",
    /(?:password|secret|api_?key|(?:api|access|auth)_token)_(?!.*(?:id|hash|name|arn|ref|version|sha)$)/,
  ],
];
const NOT_A_CREDENTIAL =
  /(?:^|_)(?:page|next|prev|continuation|cursor|sync|resume|progress|idempotency|public|publishable|cache|partition|sort|foreign|object)_/;

const SECRET_VARIABLE =
  /(^|_)(KEY|TOKEN|SECRET|PASS|PASSWORD|PASSPHRASE|CREDENTIALS?|AUTH|PAT|DSN|COOKIE)(_|$)|(APIKEY|TOKEN|SECRET|PASSWORD|PASSWD|_PWD|SSHPASS)$/i;
const NAMES_A_LOCATION =
  /_(FILE|PATH|DIR|SOCK|URL|URI|ENDPOINT|HOST|NAME)$|^GOOGLE_APPLICATION_CREDENTIALS$/i;

export function isSecretVariable(name: string): boolean {
  return /^\w+$/.test(name) && SECRET_VARIABLE.test(name) && !NAMES_A_LOCATION.test(name);
}

/** `undefined` for a name that does not suggest a credential. */
export function classOfName(name: string): NameClass | undefined {
  if (!NAME_WORD.test(name)) return undefined;
  const words = wordsOf(name).join("_").replace(VARIANT, "");
  const [found] = CLASSES.find(([, pattern]) => pattern.test(words)) ?? [];
  if (found === "password") return found;
  if (NOT_A_CREDENTIAL.test(words)) return undefined;
  const isVariableOrFlag = /^(?:[A-Z\d_]+|--[\w-]+)$/.test(name);
  if (isVariableOrFlag && words.endsWith("token")) return "password";
  return isVariableOrFlag && /(?:^|_)key$/.test(words) ? "token" : found;
}

/** The class of each item of a list. Lists also hold the names of secrets and the rules for a password. */
export function classOfItems(name: string): NameClass | undefined {
  if (/passwords$/i.test(name)) return "password";
  const nameClass = classOfName(name.replace(/s$/i, ""));
  return nameClass && (nameClass === "password" ? "token" : "key");
}

/** The words of a name in any style, in lower case. */
export function wordsOf(name: string): string[] {
  return (
    name
      .replace(/([a-z\d])([A-Z])/g, "$1 $2")
      .toLowerCase()
      .match(/[a-z\d]+/g) ?? []
  );
}
