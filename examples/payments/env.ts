export interface AppEnv {
  /** A Worker's secrets. Node and Deno have them in the process's environment instead. */
  Bindings: { UPSTASH_REDIS_REST_URL?: string; UPSTASH_REDIS_REST_TOKEN?: string };
  Variables: { userId: string };
}
