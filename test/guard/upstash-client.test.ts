/** CI also runs this file on the oldest @upstash/redis in the peer range, where `retry: false` means one resend. */
import { Redis } from "@upstash/redis";
import { createLimiter } from "edgeward";
import { redisStore } from "edgeward/redis";
import { expect, it } from "vitest";
import { useRedis } from "../support/stores.ts";

const redis = useRedis();
const clientWith = (retry) => new Redis({ url: redis.server.url, token: redis.server.token, retry });

it.each([false, { retries: 0 }, { retries: 1, backoff: () => 0 }])(
  "charges once when a reply is lost, through a client with retry: %o",
  async (retry) => {
    const store = redisStore({ client: clientWith(retry), prefix: crypto.randomUUID(), timeout: "1m" });
    const limiter = createLimiter({ store, policy: { limit: 5, window: "1h" } });
    await limiter.check("u");
    redis.server.inject({ kind: "drop", times: 1 });
    await expect(limiter.check("u")).rejects.toMatchObject({ reason: "unreachable" });
    expect((await limiter.peek("u")).remaining).toBe(3);
  },
);

it("leaves the client's own calls with the resend that they had", async () => {
  const client = clientWith({ retries: 1, backoff: () => 0 });
  redisStore({ client });
  redis.server.inject({ kind: "drop", times: 1 });
  expect(await client.incr(crypto.randomUUID())).toBe(2);
});
