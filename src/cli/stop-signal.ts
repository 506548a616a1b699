/** Resolves when a server is asked to stop. A second signal finds no handler, and ends the process at once. */
export function stopSignal(): Promise<void> {
  return new Promise((resolve) => {
    function stop() {
      process.off("SIGINT", stop).off("SIGTERM", stop);
      resolve();
    }
    process.on("SIGINT", stop).on("SIGTERM", stop);
  });
}
