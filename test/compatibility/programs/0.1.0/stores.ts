/** A program's own stores. The types of a store's arguments have no exported names, so it derives them. */
import {
  type Decision,
  type MemoryStore,
  memoryStore,
  type Store,
  StoreError,
  type StoreEvent,
  type WindowPolicy,
} from "edgeward";
import { unreachable } from "./exhaustive.js";

type Ticket = Parameters<Store["admit"]>[0];
type Scope = Parameters<Store["admit"]>[1];
type Check = Ticket["checks"][number];
type Admission = Awaited<ReturnType<Store["admit"]>>;
type RecordView = Awaited<ReturnType<Store["inspect"]>>;

function capacityOf({ algorithm, limit, burst }: Check): number {
  switch (algorithm) {
    case "sliding":
    case "fixed":
    case "concurrency":
      return limit;
    case "bucket":
      return burst;
    default:
      return unreachable(algorithm);
  }
}

function decide(check: Check): Decision {
  const remaining = capacityOf(check) - check.cost;
  return { allowed: remaining >= 0, limit: check.limit, remaining, resetMs: check.windowMs, retryAfterMs: 0 };
}

/** A store that is written from nothing, with only the members that the release requires. */
export const fakeStore: Store = {
  prefix: "fake",
  home: null,
  now: () => 0,
  async admit({ token, checks, claim, peek }, scope) {
    if (scope.budget.callsLeft-- < 1) throw new StoreError("call-budget", "no calls are left");
    scope.emit({ type: "warning", code: "time-refused", message: `${token} ${claim?.key} ${peek}` });
    scope.waitUntil(Promise.resolve());
    return { verdict: { kind: "admitted", attempt: 1 }, decisions: checks.map(decide), at: 0 };
  },
  async refund(_checks, _chargedAt, _scope) {},
  renew: async (ticket, extraMs, _scope) => (ticket.claim?.leaseMs ?? 0) + extraMs > 0,
  release: async (_ticket, _scope) => undefined,
  settle: async (token, claim, attempt, payload, _scope) =>
    token.length + claim.ttlMs + attempt + payload.length > 0,
  async reset(_key, _scope) {},
  inspect: async (_key, resolution, _scope) => ({
    state: resolution?.from[0] ?? "absent",
    fingerprint: "",
    attempt: 0,
    payload: resolution?.payload ?? "",
  }),
};

export const fakeMemoryStore: MemoryStore = {
  ...fakeStore,
  size: () => ({ counters: 0, records: 0, bytes: 0 }),
};

/** A policy may count somewhere that knows no records. */
export const ownCounters: WindowPolicy = {
  limit: 1,
  window: "1s",
  counters: {
    home: null,
    now: fakeStore.now,
    admit: fakeStore.admit,
    refund: fakeStore.refund,
    renew: fakeStore.renew,
    release: fakeStore.release,
  },
};

function describeVerdict({ verdict }: Admission): string {
  switch (verdict.kind) {
    case "admitted":
      return verdict.attempt.toFixed();
    case "finished":
      return verdict.payload;
    case "mismatch":
      return verdict.fingerprint;
    case "limited":
    case "running":
    case "abandoned":
    case "unreadable":
    case "released":
      return verdict.kind;
    default:
      return unreachable(verdict);
  }
}

export function describeRecord({ state, payload }: RecordView): string {
  switch (state) {
    case "finished":
      return payload;
    case "absent":
    case "running":
    case "abandoned":
    case "unreadable":
      return state;
    default:
      return unreachable(state);
  }
}

export function spreadStore(inner: Store, log: (line: string) => void): Store {
  return {
    ...inner,
    async admit(...args: Parameters<Store["admit"]>) {
      const admission = await inner.admit(...args);
      log(`${args[0].token}: ${describeVerdict(admission)} at ${admission.chargedAt ?? admission.at}`);
      return admission;
    },
  };
}

export class DelegatingStore implements Store {
  readonly #inner = memoryStore();
  readonly prefix = this.#inner.prefix;
  readonly home = this.#inner.home;
  now() {
    return this.#inner.now();
  }
  admit(ticket: Ticket, scope: Scope) {
    return this.#inner.admit(ticket, scope);
  }
  refund(checks: readonly Check[], chargedAt: number | undefined, scope: Scope) {
    return this.#inner.refund(checks, chargedAt, scope);
  }
  renew(ticket: Ticket, extraMs: number, scope: Scope) {
    return this.#inner.renew(ticket, extraMs, scope);
  }
  release(ticket: Ticket, scope: Scope) {
    return this.#inner.release(ticket, scope);
  }
  settle(...args: Parameters<Store["settle"]>) {
    return this.#inner.settle(...args);
  }
  reset(key: string, scope: Scope) {
    return this.#inner.reset(key, scope);
  }
  inspect(...args: Parameters<Store["inspect"]>) {
    return this.#inner.inspect(...args);
  }
}

export const handMadeScope = {
  budget: { callsLeft: Infinity },
  emit(_event: StoreEvent) {},
  waitUntil(_work: Promise<unknown>) {},
};

/** Calls each operation directly, as a test of a wrapper would. */
export async function callDirectly(store: Store): Promise<[boolean, number | undefined, RecordView]> {
  const claim = { key: "record", fingerprint: "f", leaseMs: 1000, ttlMs: 1000, rerun: false };
  const check: Check = {
    key: "counter",
    id: "alice",
    algorithm: "sliding",
    limit: 1,
    windowMs: 1000,
    burst: 1,
    cost: 1,
    dryRun: false,
    countReplays: false,
  };
  const ticket = { token: "t", checks: [check], claim };
  const { at } = await store.admit(ticket, handMadeScope);
  await store.renew(ticket, 0, handMadeScope);
  await store.refund([check], at, handMadeScope);
  await store.reset(check.key, handMadeScope);
  return [
    await store.settle("t", claim, 1, "payload", handMadeScope),
    await store.release(ticket, handMadeScope),
    await store.inspect(claim.key, { from: ["finished"], ttlMs: 1000 }, handMadeScope),
  ];
}

export class SimulatedOutage extends StoreError {
  override isUndelivered = true;
  constructor() {
    super("unreachable", "simulated");
  }
}
