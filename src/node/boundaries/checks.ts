import crypto from "node:crypto";
import { types } from "node:util";
import { asBuffer } from "../../base/bytes.ts";
import { callSafely } from "../../base/warn.ts";
import type { Check, CredentialChecks } from "../../engine/credential-checks.ts";
import { wrapMethod } from "../platform.ts";
import { currentScope, unobserved } from "../scope.ts";
import { onSubtleCrypto } from "./keys.ts";

/** Shows the run of a request each operation by which a program may check the request's credentials. */

type Method = (...args: unknown[]) => unknown;
type Methods = Record<string, Method>;
type Digest = Check<Buffer | string>;

/** A longer input is a file, and no credential or signed message. */
const MAX_INPUT_BYTES = { hash: 64 * 1024, mac: 32 * 1024 * 1024, verify: 32 * 1024 * 1024 };

/** What each hash, MAC or verifier has been given so far. `null` once that is too much. */
const inputs = new WeakMap<object, { chunks: Buffer[]; size: number } | null>();
/** The deciphers that were given a credential, with what they have put out. */
const decryptions = new WeakMap<object, { check: Check<Buffer>; chunks: Buffer[] }>();

export function install(): void {
  const classes = crypto as unknown as Record<
    "Hash" | "Hmac" | "Verify" | "Decipheriv",
    { prototype: Methods }
  >;
  watchDigests(classes.Hash.prototype, "hash");
  watchDigests(classes.Hmac.prototype, "mac");
  watchVerifiers(classes.Verify.prototype);
  watchDeciphers(classes.Decipheriv.prototype);
  watchFunctions(crypto as unknown as Methods);
  onSubtleCrypto(watchSubtle);
}

/** Calls `begin` only in a request that has credentials. A fault of Retake's leaves the operation as it is. */
function checked<Result>(
  begin: (checks: CredentialChecks) => Check<Result> | undefined,
): Check<Result> | undefined {
  const checks = currentScope()?.run.checks;
  if (!checks) return undefined;
  const safely = (action: () => void) =>
    unobserved(() => callSafely("a check of a credential could not be recorded", action));
  let check: Check<Result> | undefined;
  safely(() => {
    if (checks.areNeeded) check = begin(checks);
  });
  return check && { served: check.served, note: (result) => safely(() => check?.note(result)) };
}

function watchInput(prototype: Methods, limit: number): void {
  wrapMethod(prototype, "update", (original) => {
    return function (this: object, data: unknown, encoding: unknown): unknown {
      const result = original.call(this, data, encoding);
      const input = currentScope()?.run.checks ? inputs.get(this) : null;
      if (input === null) return result;
      const { chunks = [], size: before = 0 } = input ?? {};
      const size = before + (typeof data === "string" ? data.length : (data as ArrayBufferView).byteLength);
      if (size <= limit) chunks.push(bytesIn(data, encoding));
      inputs.set(this, size <= limit ? { chunks, size } : null);
      return result;
    };
  });
}

function watchDigests(prototype: Methods, kind: "hash" | "mac"): void {
  watchInput(prototype, MAX_INPUT_BYTES[kind]);
  wrapMethod(prototype, "digest", (original) => {
    return function (this: object, encoding: unknown): unknown {
      const result = original.call(this, encoding);
      const input = inputs.get(this);
      const check = input && checked((checks) => checks.digest(kind, Buffer.concat(input.chunks)));
      return digestFor(check ?? undefined, result, encoding);
    };
  });
}

function watchVerifiers(prototype: Methods): void {
  watchInput(prototype, MAX_INPUT_BYTES.verify);
  wrapMethod(prototype, "verify", (original) => {
    return function (this: object, key: unknown, signature: unknown, encoding: unknown): unknown {
      const isValid = original.call(this, key, signature, encoding) as boolean;
      const input = inputs.get(this);
      if (!input) return isValid;
      const check = checked((checks) =>
        checks.verify(Buffer.concat(input.chunks), bytesIn(signature, encoding)),
      );
      return resultFor(check, isValid);
    };
  });
}

/** A served decryption gives all its text at the end. */
function watchDeciphers(prototype: Methods): void {
  wrapMethod(prototype, "update", (original) => {
    return function (this: object, data: unknown, from: unknown, to: unknown): unknown {
      const check = decryptions.get(this)?.check ?? checked((checks) => checks.decrypt(bytesIn(data, from)));
      if (!check) return original.call(this, data, from, to);
      const { chunks = [] } = decryptions.get(this) ?? {};
      decryptions.set(this, { check, chunks });
      if (check.served) return encoded(Buffer.alloc(0), to);
      const result = original.call(this, data, from, to);
      chunks.push(bytesIn(result, to));
      return result;
    };
  });
  wrapMethod(prototype, "final", (original) => {
    return function (this: object, to: unknown): unknown {
      const { check, chunks = [] } = decryptions.get(this) ?? {};
      if (check?.served) return encoded(check.served, to);
      const result = original.call(this, to);
      check?.note(Buffer.concat([...chunks, bytesIn(result, to)]));
      return result;
    };
  });
}

function watchFunctions(functions: Methods): void {
  const watch = <Result>(
    name: string,
    begin: (checks: CredentialChecks, args: unknown[]) => Check<Result> | undefined,
    finish: (check: Check<Result>, result: unknown, args: unknown[]) => unknown,
  ) =>
    wrapMethod(functions, name, (original) => {
      return function (this: unknown, ...args: unknown[]): unknown {
        const check = checked((checks) => begin(checks, args));
        const callback = args.at(-1);
        if (!check) return original.apply(this, args);
        if (typeof callback !== "function") return finish(check, original.apply(this, args), args);
        return original.call(this, ...args.slice(0, -1), (error: unknown, result: unknown) =>
          error ? callback(error) : callback(error, finish(check, result, args)),
        );
      };
    });

  for (const name of ["pbkdf2", "pbkdf2Sync", "scrypt", "scryptSync"]) {
    watch(
      name,
      (checks, [password]) => checks.digest("derive", bytesIn(password)),
      (check, result) => digestFor(check, result),
    );
  }
  watch(
    "verify",
    (checks, [, data, , signature]) => checks.verify(bytesIn(data), bytesIn(signature)),
    (check, result) => resultFor(check, result as boolean),
  );
  if (!functions.hash) return;
  watch(
    "hash",
    (checks, [, data]) => hashOf(checks, data),
    (check, result, [, , given = "hex"]) =>
      digestFor(
        check,
        result,
        typeof given === "string" ? given : ((given as Methods).outputEncoding ?? "hex"),
      ),
  );
}

function watchSubtle(prototype: object): void {
  const watch = <Result>(
    name: string,
    begin: (checks: CredentialChecks, args: unknown[]) => Check<Result> | undefined,
  ) =>
    wrapMethod(prototype as Methods, name, (original) => {
      return function (this: unknown, ...args: unknown[]): unknown {
        const promise = original.apply(this, args) as Promise<unknown>;
        const check = checked((checks) => begin(checks, args));
        if (!check) return promise;
        if (check.served === undefined) {
          return promise.then((result) => {
            check.note((typeof result === "boolean" ? result : bytesIn(result)) as Result);
            return result;
          });
        }
        const served =
          typeof check.served === "boolean" ? check.served : new Uint8Array(bytesIn(check.served)).buffer;
        return promise.then(
          () => served,
          () => served,
        );
      };
    });

  watch("digest", (checks, [, data]) => hashOf(checks, data));
  watch("sign", (checks, [, key, data]) =>
    (key as crypto.webcrypto.CryptoKey)?.type === "secret" ? checks.digest("mac", bytesIn(data)) : undefined,
  );
  watch("verify", (checks, [, , signature, data]) => checks.verify(bytesIn(data), bytesIn(signature)));
  watch("decrypt", (checks, [, , data]) => checks.decrypt(bytesIn(data)));
}

function hashOf(checks: CredentialChecks, data: unknown): Digest | undefined {
  const size = typeof data === "string" ? data.length : (data as ArrayBufferView)?.byteLength;
  return size <= MAX_INPUT_BYTES.hash ? checks.digest("hash", bytesIn(data)) : undefined;
}

function resultFor<Result>(check: Check<Result> | undefined, result: Result): Result {
  if (check?.served !== undefined) return check.served;
  check?.note(result);
  return result;
}

/** A served text is the value of a variable that the digest equalled. */
function digestFor(check: Digest | undefined, result: unknown, encoding?: unknown): unknown {
  if (check?.served === undefined) {
    check?.note(bytesIn(result, encoding));
    return result;
  }
  if (typeof check.served !== "string") return encoded(check.served, encoding);
  return typeof result === "string" ? check.served : Buffer.from(check.served);
}

function encoded(bytes: Buffer, encoding: unknown): Buffer | string {
  return typeof encoding === "string" && Buffer.isEncoding(encoding) ? bytes.toString(encoding) : bytes;
}

/** A copy, since the program may go on to change its own. Empty for what the operation will itself reject. */
function bytesIn(data: unknown, encoding?: unknown): Buffer {
  if (typeof data === "string")
    return Buffer.from(data, typeof encoding === "string" && Buffer.isEncoding(encoding) ? encoding : "utf8");
  if (types.isAnyArrayBuffer(data)) return Buffer.from(new Uint8Array(data));
  return ArrayBuffer.isView(data) ? Buffer.from(asBuffer(data)) : Buffer.alloc(0);
}
