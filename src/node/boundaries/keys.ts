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
  onSubtleCrypto((prototype) => watch(prototype, "importKey", 1));
}

/** Calls `patch` once, when the program first uses Web Crypto, since loading that takes milliseconds. */
export function onSubtleCrypto(patch: (prototype: typeof crypto.subtle) => void): void {
  let isPatched = false;
  const patchOnce = (subtle: object) => {
    if (isPatched) return;
    isPatched = true;
    patch(Object.getPrototypeOf(subtle));
  };
  onFirstUse(globalThis, "crypto", ({ subtle }) => patchOnce(subtle));
  onFirstUse(crypto, "webcrypto", ({ subtle }) => patchOnce(subtle));
  onFirstUse(crypto, "subtle", patchOnce);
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
