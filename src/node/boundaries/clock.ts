import crypto from "node:crypto";
import { MAX_KEY_BYTES } from "../../redaction/random-bytes.ts";
import { callerPackage, callSite, type Reach } from "../call-site.ts";
import { noteIdPool } from "../id-pools.ts";
import { onFirstUse, wrapMethod } from "../platform.ts";
import { currentEngine, currentScope } from "../scope.ts";

type Wrapper = (...args: never[]) => unknown;

/** Packages that check whether a request's credential has expired, often with no application code on the stack. */
const CHECKS_EXPIRY =
  /^(?!google|@aws|@azure)(.*(jose|jwt|jsonwebtoken|jwks|paseto|session|auth|cookie|iron|lucia|clerk|passport|openid|svix|webhook)|connect-|hono$|stripe$)/;

/** Records and replays the clock and every source of randomness, where application code reads them. */
export function install(): void {
  wrapDate();
  wrapSource(performance, "now", "performance.now", "clock");
  wrapSource(process.hrtime, "bigint", "hrtime.bigint", "clock");
  wrapSource(process, "hrtime", "hrtime", "clock");
  wrapSource(process, "uptime", "uptime", "clock");

  wrapSource(Math, "random", "Math.random", "random");
  for (const name of ["randomUUID", "randomBytes", "randomInt"] as const)
    wrapSource(crypto, name, name, "random");
  wrapFiller(crypto, "randomFillSync");
  // Node loads Web Crypto on first use, which takes milliseconds that most programs need not spend.
  onFirstUse(globalThis, "crypto", wrapWebCrypto);
  onFirstUse(crypto, "webcrypto", wrapWebCrypto);
}

let isWebCryptoWrapped = false;

function wrapWebCrypto(webCrypto: object): void {
  if (isWebCryptoWrapped) return;
  isWebCryptoWrapped = true;
  const prototype: typeof crypto.webcrypto = Object.getPrototypeOf(webCrypto);
  wrapSource(prototype, "randomUUID", "randomUUID", "random");
  wrapFiller(prototype, "getRandomValues");
}

function observed<Value>(api: string, reach: Reach, wrapper: Wrapper, produce: () => Value): Value {
  const engine = currentEngine();
  if (!engine) return produce();
  const checks = api === "Date" ? currentScope()?.run.checks : undefined;
  const caller = checks && callerPackage(wrapper);
  if (checks && caller && CHECKS_EXPIRY.test(caller))
    return checks.now(caller, produce as () => number) as Value;
  return engine.read(() => {
    const site = callSite(wrapper, reach);
    return site === undefined ? undefined : `${api} ${site}`;
  }, produce);
}

function wrapSource<Owner extends object>(owner: Owner, key: keyof Owner, api: string, reach: Reach): void {
  wrapMethod(owner, key, (original) => {
    return function wrapper(this: unknown, ...args: unknown[]): unknown {
      // Fast path: the HTTP client behind a step reads the clock several times for each request.
      if (!currentEngine()) return original.apply(this, args);
      const callback = args.at(-1);
      if (typeof callback !== "function")
        return observed(api, reach, wrapper, () => original.apply(this, args));
      // `randomBytes` and `randomInt` also take a callback.
      const value = observed(api, reach, wrapper, () => original.apply(this, args.slice(0, -1)));
      process.nextTick(callback, null, value);
      return undefined;
    };
  });
}

function wrapFiller<Owner extends object>(owner: Owner, key: keyof Owner & string): void {
  wrapMethod(owner, key, (original) => {
    return function wrapper(
      this: unknown,
      target: ArrayBufferView | ArrayBuffer,
      ...rest: unknown[]
    ): unknown {
      original.call(this, target, ...rest);
      const bytes = ArrayBuffer.isView(target)
        ? new Uint8Array(target.buffer, target.byteOffset, target.byteLength)
        : new Uint8Array(target);
      const filled = observed(key, "random", wrapper, () => bytes);
      if (bytes.length > MAX_KEY_BYTES && callerPackage(wrapper) === "nanoid") noteIdPool(bytes);
      if (filled !== bytes && filled.length === bytes.length) bytes.set(filled);
      return target;
    };
  });
}

function wrapDate(): void {
  const RealDate = Date;
  const realNow = Date.now;
  wrapSource(RealDate, "now", "Date", "clock");

  function construct(target: DateConstructor, args: unknown[], newTarget: Wrapper): object {
    const time = args.length > 0 ? args : [observed("Date", "clock", construct, realNow)];
    return Reflect.construct(target, time, newTarget);
  }
  function apply(): string {
    return new RealDate(observed("Date", "clock", apply, realNow)).toString();
  }
  globalThis.Date = new Proxy(RealDate, { construct, apply } as ProxyHandler<DateConstructor>);
  RealDate.prototype.constructor = Date;
}
