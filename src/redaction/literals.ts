import { NAME_WORD, type NameClass, wordsOf } from "./names.ts";

/** Tells a credential from what else follows a credential's name: a template, a type, an example, or code. */

const TEMPLATE =
  /^\$(?:\(|[A-Za-z_]+$)|\$[A-Z_\d]{3,}$|^%(?:[sv]\b|\(|\w+%$)|^[<[].*[>\]]$|^\{|[$#]\{|\{[\w.]*\}/;
const LEFT_OUT = /\*{3}|\.{3}|\u2026|[xX]{4}|EXAMPLE|placeholder|^sk-[a-z-]*$/;
const ADDRESS_OR_VERSION =
  /^(?:[.~]*\/(?:[a-z\d_.-]+|Users)(?:\/|$)|[A-Z]:\\|[a-z]+:\/\/|urn:|[~^]?\d+\.\d+\.\d)/;
const VARIABLE_NAME = /^[A-Z]+(?:[_.][A-Z]+)+$/;
/** A name with a version, such as `todos-v1`, or a rule with a limit, such as `max:255`. */
const NUMBERED_NAME =
  /^@?[A-Za-z]+(?:[-_:./][A-Za-z]+)*(?:[-_:./]v|V)\d{1,2}(?:[-_:./][A-Za-z]+)*$|^[a-z_]+:\d{1,4}$/;
/** The word for a password in other languages. A value that has one, and no digit, is a label. */
const TRANSLATED =
  /passwort|kennwort|mots? de passe|contraseña|\bsenha|palavra-passe|wachtwoord|lösenord|passord|adgangskode|salasana|hasł[oa]|\bhesl[oa]|jelsz[óa]|\bparol[aă]|şifre|lozinka|kata sandi|mật khẩu|парол|κωδικ|סיסמ|كلمة (?:ال)?(?:مرور|سر)|رمز عبور|पासवर्ड|รหัสผ่าน|密[码碼]|パスワード|비밀번호/iu;
/** A value that has only these words stands for a credential, or says that there is none. */
const STAND_IN_WORDS = new Set(
  `password passwd pass pwd pw secret token key apikey api access refresh auth client private bearer basic user
  my new old the some test example sample dummy fake mock placeholder here value redacted hidden masked filtered
  none null nil undefined true false yes no on off not set empty default required optional missing invalid
  str string text bytes int number bool boolean any unknown object sk foo bar ollama lm studio needed
  read write current authorization workspace`.split(/\s+/),
);

const REFERENCE = /^[!&*@$#]?[A-Za-z_][\w$]*(?:(?:\??\.#?|::|->)[A-Za-z_][\w$]*)*!?$/;
const CALL_OR_INDEX = /^([!&*]?[A-Za-z_$][\w$.?:#]*)[([<]/;
/** A bracket, a regular expression, or YAML's mark for a block. */
const OTHER_SYNTAX = /^[([]|^\/[\^[(]|^[|>][+-]?$/;

/** Whether `value`, written as a literal under a name of this class, is a credential. */
export function isCredential(value: string, nameClass: NameClass): boolean {
  if ([TEMPLATE, LEFT_OUT, ADDRESS_OR_VERSION, VARIABLE_NAME].some((pattern) => pattern.test(value)))
    return false;
  if (nameClass === "key") return /^[\w%+/=-]+$/.test(value) && looksRandom(value);
  if (nameClass === "token")
    return !/\s/.test(value) && ((mixesDigits(value, 6) && !NUMBERED_NAME.test(value)) || looksRandom(value));
  if (TRANSLATED.test(value) && !/[\d_@#$%]/.test(value)) return false;
  if (value.length < 3 || !/[\p{L}\p{N}]/u.test(value)) return false;
  const words = wordsOf(value);
  const isSentence = value.includes(" ") && NAME_WORD.test(value) && !/\d\p{L}|\p{L}\d/u.test(value);
  const isStandIn = words.length > 0 && words.every((word) => STAND_IN_WORDS.has(word));
  return !isSentence && !isStandIn && words[0] !== "your";
}

/** Whether an unquoted value is an expression. `mayBeVariable` says that the text around it looks like code. */
export function isCode(value: string, mayBeVariable: boolean): boolean {
  const callee = CALL_OR_INDEX.exec(value)?.[1];
  if (callee !== undefined) return callee.includes(".") || mayBeVariable || !/\d/.test(value);
  if (!REFERENCE.test(value)) return OTHER_SYNTAX.test(value);
  if (/^(?:self|this|process|os|env|args|config|settings)\./.test(value)) return true;
  if (/^[a-z]+(?:[A-Z][a-z]+)*(?:Password|Secret|Token|Key)$/.test(value)) return true;
  if (!/\d/.test(value)) return !looksRandom(value) && (mayBeVariable || /[._:]|->/.test(value));
  const namesCredential = value.search(NAME_WORD) > 0 && /[a-z\d][A-Z]|_/.test(value);
  return mayBeVariable && (namesCredential || (value.includes(".") && !looksRandom(value)));
}

export function mixesDigits(value: string, minLength: number): boolean {
  return value.length >= minLength && /\d/.test(value) && /[A-Za-z]/.test(value);
}

/** True for a long run that changes between digits, upper case and lower case more often than words do. */
export function looksRandom(value: string): boolean {
  const runs = value.match(/[A-Za-z\d]{16,}/g) ?? [];
  return runs.some((run) => (run.match(/\d+|[A-Z]?[a-z]+|[A-Z]+/g)?.length ?? 0) > run.length / 3.5);
}
