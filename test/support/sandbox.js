import { spawnSync } from "node:child_process";

const OVERLAY = "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,userxattr overlay lower";
const TRIAL = `mount -t tmpfs tmpfs /tmp && cd /tmp && mkdir lower upper work && ${OVERLAY}`;
const NAMESPACES = ["--map-root-user", "--mount", "--net", "--pid", "--fork", "--mount-proc"];

/** Found without Retake, so that a fault in its sandbox fails the tests and cannot switch them off. */
export const hasSandbox = spawnSync("unshare", [...NAMESPACES, "sh", "-c", TRIAL]).status === 0;

export const suitesWithoutSandbox = hasSandbox
  ? []
  : ["the tests of the sandbox and of proxied replays: they need Linux, with `unshare` and user namespaces"];
