import crypto from "node:crypto";
import { wrapMethod } from "../platform.ts";
import { currentScope } from "../scope.ts";
import { callSite, type Reach } from "./call-site.ts";

type Wrapper = (...args: never[]) => unknown;

/** Puts the clock and every source of randomness, where application code reads them, through the gate. */
export function wrapClockAndRandomness(): void {
  wrapDate();
  wrapSource(performance, "now", "performance.now", "clock");
  wrapSource(process.hrtime, "bigint", "hrtime.bigint", "clock");
  wrapSource(process, "hrtime", "hrtime", "clock");
  wrapSource(process, "uptime", "uptime", "clock");

  wrapSource(Math, "random", "Math.random", "random");
  for (const name of ["randomUUID", "randomBytes", "randomInt"] as const)
    wrapSource(crypto, name, name, "random");
  wrapFiller(crypto, "randomFillSync");
  onceWebCryptoIsUsed((webCrypto) => {
    wrapSource(webCrypto, "randomUUID", "randomUUID", "random");
    wrapFiller(webCrypto, "getRandomValues");
  });
}

function observed<Value>(api: string, reach: Reach, wrapper: Wrapper, produce: () => Value): Value {
  const scope = currentScope();
  const site = scope && scope.tool?.takesNotes !== false ? callSite(wrapper, reach) : undefined;
  return scope && site !== undefined ? scope.session.read(scope, `${api} ${site}`, produce) : produce();
}

function wrapSource<Owner extends object>(owner: Owner, key: keyof Owner, api: string, reach: Reach): void {
  wrapMethod(owner, key, (original) => {
    return function wrapper(this: unknown, ...args: unknown[]): unknown {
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

/** Node loads Web Crypto on first use, which takes milliseconds that most programs need not spend. */
function onceWebCryptoIsUsed(patch: (prototype: typeof crypto.webcrypto) => void): void {
  let isPatched = false;
  const lazyProperties = [
    [globalThis, "crypto"],
    [crypto, "webcrypto"],
  ] as const;
  for (const [owner, name] of lazyProperties) {
    const descriptor = Object.getOwnPropertyDescriptor(owner, name);
    const load = descriptor?.get;
    if (!load || !descriptor.configurable) {
      if (!isPatched) patch(Object.getPrototypeOf(crypto.webcrypto));
      isPatched = true;
      return;
    }
    Object.defineProperty(owner, name, {
      ...descriptor,
      get(this: unknown): unknown {
        const webCrypto: unknown = load.call(this);
        if (!isPatched) patch(Object.getPrototypeOf(webCrypto));
        isPatched = true;
        return webCrypto;
      },
    });
  }
}
