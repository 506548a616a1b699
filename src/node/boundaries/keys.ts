import crypto from "node:crypto";
import { types } from "node:util";
import { onFirstUse, wrapMethod } from "../platform.ts";
import { currentScope } from "../scope.ts";

/** By function, which of its arguments is a key. */
const KEY_ARGUMENT = {
  createCipheriv: 1,
  createDecipheriv: 1,
  createHmac: 1,
  createSecretKey: 0,
  hkdf: 1,
  hkdfSync: 1,
  pbkdf2: 0,
  pbkdf2Sync: 0,
  scrypt: 0,
  scryptSync: 0,
} as const;

/** Tells the run what the program uses as a key, so that it is kept off the tape. No call is changed. */
export function install(): void {
  for (const [name, index] of Object.entries(KEY_ARGUMENT)) watch(crypto, name as keyof typeof crypto, index);
  onFirstUse(globalThis, "crypto", ({ subtle }) => watchSubtle(subtle));
  onFirstUse(crypto, "webcrypto", ({ subtle }) => watchSubtle(subtle));
  onFirstUse(crypto, "subtle", watchSubtle);
}

let isSubtleWatched = false;

function watchSubtle(subtle: object): void {
  if (isSubtleWatched) return;
  isSubtleWatched = true;
  watch(Object.getPrototypeOf(subtle) as typeof crypto.subtle, "importKey", 1);
}

function watch<Owner extends object>(owner: Owner, name: keyof Owner, index: number): void {
  wrapMethod(owner, name, (original) => {
    return function (this: unknown, ...args: unknown[]): unknown {
      const key = types.isArrayBuffer(args[index]) ? new Uint8Array(args[index]) : args[index];
      if (typeof key === "string" || ArrayBuffer.isView(key)) currentScope()?.run.noteKey(key);
      return original.apply(this, args);
    };
  });
}
