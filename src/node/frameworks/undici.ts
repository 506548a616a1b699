// An installed undici, whose agents may all have been made before Retake was loaded. Tested on 7.30.
import { type Dispatcher, wrapDispatchers } from "../boundaries/undici.ts";
import { type Patch, prototypeOf } from "../patching/patch.ts";

export const undici: Patch[] = [
  {
    packages: ["undici"],
    file: /^lib\/(dispatcher\/)?dispatcher-base\.js$/,
    shape: [/\bdispatch\s*\(opts,\s*handler\)/],
    names: ["DispatcherBase"],
    apply(scope) {
      wrapDispatchers(prototypeOf<Dispatcher>(scope, "DispatcherBase"));
    },
  },
];
