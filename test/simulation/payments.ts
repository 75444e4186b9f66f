/** Clients that pay, and retry without mercy, through several instances of the real guard. */
import { memoryStore } from "edgeward";
import { guard, idempotency, rateLimit, timeout } from "edgeward/hono";
import { Hono } from "hono";
import { chooseWeather, LEASE_MS, overNetwork, runFleet, STORE_TIMEOUT_MS, STORM_MS } from "./faults.ts";
import { createStore } from "./internals.ts";
import { createPaymentAudit } from "./payments-audit.ts";

const USERS = ["alice", "bob"];
/** Users share their keys, which must not make them share anything else. */
const KEYS = ["k1", "k2", "k3", "k4"];
const POLICY = { limit: 4, window: 5000 };
const TIMEOUT = { after: 800, grace: 8000 };

const MOUNTINGS = [
  (shared, keys) => [guard({ ...shared, timeout: TIMEOUT, rateLimit: POLICY, idempotency: keys })],
  (shared, keys) => [guard({ ...shared, rateLimit: POLICY, idempotency: { ...keys, maxRun: 9000 } })],
  (shared, keys) => [timeout(TIMEOUT), guard({ ...shared, rateLimit: POLICY, idempotency: keys })],
  (shared, keys) => [
    idempotency({ ...shared, ...keys }),
    timeout(TIMEOUT),
    rateLimit({ ...shared, ...POLICY }),
  ],
];

export function simulatePayments(world, tally) {
  const weather = chooseWeather(world);
  const keys = {
    lease: LEASE_MS,
    onAbandoned: world.pick("refuse", "rerun"),
    wait: world.pick(false, false, 600),
  };
  const mount = world.pick(...MOUNTINGS);
  const audit = createPaymentAudit(world, memoryStore({ now: world.storeNow }), { ...keys, ...POLICY });
  let requests = 0;

  async function handle(c, process) {
    const { signal, idempotency } = c.var.guard;
    const givesUp = world.chance(0.1);
    const run = audit.started(c, process, !givesUp);
    tally(idempotency?.attempt > 1 ? "reruns" : "handler runs");
    if (givesUp) idempotency?.release();
    await world.sleep(world.pick(5, 5, 50, 790, 1500, LEASE_MS * 2, LEASE_MS * 4));
    if (world.chance(0.5)) signal.throwIfAborted();
    if (world.chance(0.1)) throw new Error("declined");
    return c.json({ run: run.id }, givesUp ? 402 : 201);
  }

  function boot(process) {
    const network = overNetwork(world, weather, process, audit.storeFor(process), {
      echoes: ["renew", "settle", "release"],
      tally,
    });
    const store = createStore(network, { timeoutMs: STORE_TIMEOUT_MS });
    const shared = { store, user: (c) => c.req.header("x-user"), onEvent: audit.noted };
    const app = new Hono().use(...mount(shared, keys)).all("*", (c) => handle(c, process));
    return { app: app.onError((_error, c) => c.json({ run: c.get("run")?.id }, 500)) };
  }

  /** Gives nothing if the client has lost patience, in which case it has hung up. */
  const send = (fleet, user, key) =>
    new Promise((resolve) => {
      const process = world.pick(...fleet);
      const connection = new AbortController();
      const headers = {
        "x-user": user,
        "x-request": `${++requests}`,
        ...(key && { "idempotency-key": key }),
      };
      const patience = world.schedule(world.outside, world.pick(100, 2000, 2000, 10_000), () => {
        world.schedule(process, 1, () => connection.abort());
        resolve(undefined);
      });
      world.schedule(process, world.between(1, 10), async () => {
        const response = await process.app.request("/pay", {
          method: key ? "POST" : "GET",
          headers,
          signal: connection.signal,
        });
        const answer = {
          status: response.status,
          isReplay: response.headers.has("idempotent-replayed"),
          ...(await response.json()),
        };
        audit.answered(user, key, answer);
        tally(answer.isReplay ? "replays" : (answer.code ?? "handlers' own responses"));
        clearTimeout(patience);
        world.schedule(world.outside, world.between(1, 10), () => resolve(answer));
      });
    });

  async function client(fleet, user, key, attempts) {
    await world.sleep(world.between(0, STORM_MS * 0.8));
    for (let attempt = 0; attempt < attempts; attempt++) {
      if ((await send(fleet, user, key))?.isReplay) return;
      await world.sleep(world.pick(0, 100, 1000, LEASE_MS));
    }
  }

  return {
    start() {
      const fleet = runFleet(world, weather, boot, tally);
      for (const user of USERS) {
        client(fleet, user, undefined, 4);
        // Some payments are clicked twice, and some clients give up after one try.
        for (const key of [...KEYS, world.pick(...KEYS)]) client(fleet, user, key, world.pick(1, 4, 6));
      }
    },
    finish: audit.finish,
  };
}
