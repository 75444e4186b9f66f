/** An API that passes the program's fakes, and its callbacks, to each factory. */
import {
  createGuard,
  createLimiter,
  EdgewardError,
  type IdempotencyOptions,
  idempotencyRecords,
  type Limiter,
  type Policy,
  runOnce,
  StoreError,
} from "edgeward";
import { accepted, guard, idempotency, jobRoutes, rateLimit, retryAfter, timeout } from "edgeward/hono";
import { createQueue, FatalJobError, redisJobStore } from "edgeward/jobs";
import { type RedisOptions, redisStore } from "edgeward/redis";
import { upstashLimit } from "edgeward/upstash-ratelimit";
import { type Context, Hono } from "hono";
import {
  describeGuardEvent,
  describeJobEvent,
  describeStoreEvent,
  needsOperator,
  statusOf,
} from "./events.js";
import { FakeLimiter, fakeUpstash } from "./guards.js";
import { fakeJobStore, fakeQueue } from "./jobs.js";
import { DelegatingStore, fakeStore, ownCounters, spreadStore } from "./stores.js";

type Env = { Bindings: RedisOptions; Variables: { user: string } };

const user = (c: Context<Env>) => c.var.user;
const keys: IdempotencyOptions<Context<Env>> = {
  required: true,
  onAbandoned: "rerun",
  releaseOn: [503],
  ttl: "1h",
};
const policies: Policy<Context<Env>>[] = [
  { limit: 10, window: "1m", cost: (c) => c.var.user.length, countIf: (response) => response.ok },
  { concurrency: 2, lease: "5s", scope: "global" },
  upstashLimit(fakeUpstash),
  ownCounters,
];

const reports = createQueue<string, number, RedisOptions>({
  name: "reports",
  store: (env) => (env.url ? redisJobStore(env) : fakeJobStore),
  onEvent: describeJobEvent,
  handler: (payload, { attempt }) => (payload ? attempt : Promise.reject(new FatalJobError("empty"))),
});

export const app = new Hono<Env>()
  .use(retryAfter({ after: "1s", statuses: [503] }), timeout({ after: "5s", grace: "1m" }))
  .use(
    guard<Env>({
      store: (c) => spreadStore(redisStore(c.env), console.log),
      user,
      rateLimit: (c) => c.var.user !== "admin" && policies,
      idempotency: keys,
      onEvent: describeGuardEvent,
      onRefused: ({ code, detail }, c) => c.json({ detail }, statusOf(code)),
    }),
  )
  .use(
    rateLimit({ store: fakeStore, limit: 1, window: 1000 }),
    idempotency({ store: fakeStore, user, ...keys }),
  )
  .post("/payments", (c) => c.json({ key: c.var.guard.idempotency?.downstreamKey("charge") }))
  .post("/reports", (c) => accepted(c, reports.enqueue("november", { user: c.var.user })))
  .route("/jobs", jobRoutes(fakeQueue, { user }));

const guarded = createGuard<{ user: string }>({
  store: new DelegatingStore(),
  user: ({ platform }) => platform.env?.user,
  idempotency: { key: ({ request }) => request.headers.get("x-delivery") },
});
export const handle = (request: Request): Promise<Response> =>
  guarded(request, (_, state) => new Response(state.remainingMs().toFixed()), { env: { user: "alice" } });

export const limiters: Limiter[] = [
  new FakeLimiter(),
  createLimiter({ store: fakeStore, policy: { limit: 1, window: "1s" }, onEvent: describeStoreEvent }),
];

export async function sendOnce(key: string): Promise<string> {
  try {
    return (await runOnce({ store: fakeStore, key }, ({ downstreamKey }) => downstreamKey("mail"))).value;
  } catch (error) {
    if (error instanceof StoreError && needsOperator(error.reason)) throw error;
    await idempotencyRecords(fakeStore).forget({ key, once: true });
    return error instanceof EdgewardError ? error.code : "failed";
  }
}
