// Preloaded into every test process: a connection to anything but this machine fails before it is made.
const net = require("node:net");

const LOOPBACK = /^(localhost|127(\.\d+){3}|::1|\[::1\])$/;
const connect = net.Socket.prototype.connect;

net.Socket.prototype.connect = function (...args) {
  const [first, second] = Array.isArray(args[0]) ? args[0] : args;
  const host = typeof first === "object" ? first.host : second;
  if (typeof host === "string" && host !== "" && !LOOPBACK.test(host)) {
    throw new Error(`Tests stay on loopback, but something tried to reach ${host}`);
  }
  return connect.apply(this, args);
};

// Node optimises the WebAssembly of `fetch` in the background, which is a fifth of a short process's CPU time.
const { compile } = WebAssembly;
WebAssembly.compile = (...args) => {
  require("node:v8").setFlagsFromString("--liftoff-only");
  return compile(...args);
};

// Retake takes slower paths where a module ran before its preload, and most users have none.
delete require.cache[__filename];
