/** Fakes of what the guard hands to a program, as its unit tests would write them. */
import type {
  Decision,
  FetchContext,
  Guard,
  GuardState,
  Handler,
  IdempotencyRecords,
  IdempotencyState,
  Limiter,
  Platform,
  PolicyDecision,
  RecordReport,
  Refusal,
  RunOnceContext,
  RunOnceResult,
} from "edgeward";
import type { GuardState as HonoGuardState } from "edgeward/hono";
import type { UpstashRatelimit } from "edgeward/upstash-ratelimit";
import { Hono } from "hono";

const { signal } = new AbortController();

export const decision: Decision = { allowed: true, limit: 10, remaining: 9, resetMs: 1000, retryAfterMs: 0 };
export const policyDecision: PolicyDecision = {
  ...decision,
  name: "plan",
  cost: 1,
  scope: "user",
  dryRun: false,
};
export const refusal: Refusal = { code: "rate-limited", status: 429, detail: "Slow down." };

export const idempotencyState: IdempotencyState = {
  key: "k1",
  attempt: 1,
  downstreamKey: (step?: string | number) => `downstream-${step}`,
  release() {},
};

export const unkeyedState: HonoGuardState = { signal, remainingMs: () => Infinity, rateLimit: [] };
export const keyedState: GuardState = {
  ...unkeyedState,
  rateLimit: [policyDecision],
  idempotency: idempotencyState,
};

export const platforms: Platform<{ region: string }>[] = [
  {},
  { address: "192.0.2.1", waitUntil(_work: Promise<unknown>) {}, env: { region: "eu" } },
];
export const context: FetchContext = { request: new Request("http://localhost/"), platform: {} };

/** These three call a handler with a state that the program made. */
export const fakeGuard: Guard = async (request, handler) => handler(request, keyedState);
export const callHandler = (handler: Handler) =>
  handler(context.request, { signal, remainingMs: () => 1, rateLimit: [] });
export const appWithFakeGuard = new Hono().use((c, next) => {
  c.set("guard", { signal, remainingMs: () => 1, rateLimit: [] });
  return next();
});

export class FakeLimiter implements Limiter {
  async check(_id: string | number, options?: { cost?: number | undefined }) {
    return { ...decision, remaining: decision.limit - (options?.cost ?? 1) };
  }
  async peek(_id: string | number) {
    return decision;
  }
  async refund(_id: string | number, _cost?: number, _decision?: Decision) {}
  async reset(_id: string | number) {}
}

/** Its parameters get their types from ours, so it notices if an id can become anything else. */
export function prefixed(inner: Limiter): Limiter {
  const name = (id: string | number) => `tenant:${id}`;
  return {
    check: (id, options) => inner.check(name(id), options),
    peek: (id, options) => inner.peek(name(id), options),
    refund: (id, cost, charged) => inner.refund(name(id), cost, charged),
    reset: (id) => inner.reset(name(id)),
  };
}

const report: RecordReport = { state: "abandoned", attempt: 1, downstreamKey: () => "" };

export const fakeRecords: IdempotencyRecords = {
  inspect: async ({ key }) => (key === "k1" ? report : undefined),
  async resolve(_name, _result, _options) {},
  forget: async (name, options) => ("user" in name || "anonymous" in name || name.once) && !!options?.force,
};

export const runOnceContext: RunOnceContext = { ...idempotencyState, signal };
export const runOnceResult: RunOnceResult<number> = { value: 1, replayed: false };

export const fakeUpstash: UpstashRatelimit = {
  limit: async () => ({ success: true, limit: 1, remaining: 0, reset: 0, pending: Promise.resolve() }),
};
