/** What the REST server needs from a Redis, so that it never knows which one it has. */

export type Argument = string | Buffer;
/** A name and its arguments. */
export type Command = [name: string, ...args: Argument[]];
/** A RESP2 reply. An `Error` is Redis refusing one command, which is a value like any other. */
export type Reply = null | number | Buffer | Error | Reply[];

/** `"external"` is a Redis given by `redisUrl`. */
export type EngineName = "redis-server" | "embedded" | "external";

export interface Engine {
  readonly name: EngineName;
  readonly redisUrl: string | undefined;
  /**
   * Runs the commands in order with no other caller's in between, which MULTI relies on, and gives a
   * reply for each. Rejects only when Redis cannot be reached; any of them may then have been applied.
   */
  run(commands: readonly Command[]): Promise<Reply[]>;
  close(): Promise<void>;
}
