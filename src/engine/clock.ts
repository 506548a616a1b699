/** All that the engine knows of time and of the event loop. Tests give it a fake one. */
export interface Clock {
  /** Milliseconds, never decreasing. */
  now(): number;
  /** The real time, in milliseconds since 1970. */
  date(): number;
  /** Calls back in a later turn of the event loop. Calls keep their order. */
  nextTurn(callback: () => void): void;
  /** Calls back after `ms`, and returns a function that cancels it. */
  after(ms: number, callback: () => void, options: { keepsAlive: boolean }): () => void;
  /** Milliseconds that the event loop has spent idle. */
  idleMs(): number;
  /** Milliseconds of CPU that the process has used. */
  cpuMs(): number;
  /** Whether a worker or child process that the program started is still running. */
  hasRunningChildren(): boolean;
  /**
   * Calls back whenever the event loop has nothing left to do, and returns a function that unsubscribes.
   * `mayResume` says that the program also listens for this, and so may start more work.
   */
  onLoopEmpty(callback: (mayResume: boolean) => void): () => void;
}
