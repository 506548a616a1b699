import { withRetake } from "retake/next";

// The test's packages are links to another folder, which Turbopack follows only below its root.
const config = { typescript: { ignoreBuildErrors: true }, turbopack: { root: process.env.COMMON_ROOT } };

export default process.env.WITH_RETAKE ? withRetake(config) : config;
