/** The guard's promises with real processes, real Redis and the real Lua, while all three are abused. */
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startLocalRedis } from "edgeward/testing";
import { launch } from "../runtimes/launch.ts";
import { seeded } from "../support/seeded.ts";
import { startDurableRedis } from "./redis.ts";
import { LEASE_MS, POLICY } from "./server.ts";

const STORM_MS = 45_000;
const MAX_PAYMENTS = 5000;
const CLIENTS = 48;
const USERS = 4;
const MAX_ATTEMPTS = 200;
const SERVERS = 3;

function audit(payments, ledger) {
  const runs = ledger.flatMap(({ run }) => run ?? []);
  const saved = new Set(ledger.map((entry) => entry.saved));
  for (const { user, key, mode, replays, answers, ending, wasCutOff } of payments) {
    const name = `${user}'s ${key}`;
    const own = runs
      .filter((run) => run.user === user && run.key === key)
      .sort((a, b) => a.attempt - b.attempt);
    assert.ok(ending, `${name} never got a final answer`);
    assert.ok(mode === "rerun" || own.length <= 1, `${name} ran ${own.length} times`);
    for (const [index, run] of own.slice(1).entries()) {
      assert.ok(
        run.attempt > own[index].attempt && run.startedAt >= own[index].sentAt + LEASE_MS,
        `${name} was rerun within a lease`,
      );
    }
    const stored = new Set([...replays, ...own.map(({ id }) => id).filter((id) => saved.has(id))]);
    assert.ok(stored.size <= 1, `${name} has ${stored.size} stored answers`);
    assert.ok(
      answers.every((id) => own.some((run) => run.id === id)),
      `${name} was given another's response`,
    );
    assert.ok(ending === "replayed" || wasCutOff, `${name} is ${ending}, though no server died with it`);
  }
  for (const { user, sentAt } of runs) {
    const span = runs.filter(
      (run) => run.user === user && run.sentAt >= sentAt && run.startedAt < sentAt + POLICY.window,
    );
    assert.ok(span.length <= POLICY.limit, `${user} was admitted ${span.length} times in one window`);
  }
  return runs;
}

export async function guardChaos(seed = 1) {
  const random = seeded(seed);
  const pick = (...choices) => choices[Math.floor(random() * choices.length)];
  const counts = new Map();
  const tally = (name) => counts.set(name, (counts.get(name) ?? 0) + 1);
  const folder = mkdtempSync(join(tmpdir(), "edgeward-chaos-"));
  const durable = await startDurableRedis(folder);
  const redis = await startLocalRedis({ redisUrl: durable.redisUrl });
  const env = { REDIS_URL: redis.url, REDIS_TOKEN: redis.token, LEDGER: join(folder, "ledger") };
  const start = () => launch("node", "test/chaos/server.ts", env);
  const servers = await Promise.all(Array.from({ length: SERVERS }, start));
  const endsAt = Date.now() + STORM_MS;
  const payments = [];

  const ABUSES = {
    async SIGKILL(index) {
      servers[index].wasKilled = true;
      await servers[index].stop();
      servers[index] = await start();
    },
    async SIGSTOP(index) {
      servers[index].kill("SIGSTOP");
      await sleep(LEASE_MS * 2);
      servers[index].kill("SIGCONT");
    },
    "Redis restarts": () => durable.restart(() => sleep(LEASE_MS * 1.5)),
    "SCRIPT FLUSH": () => redis.command("SCRIPT", "FLUSH"),
  };

  async function storm() {
    for (let turn = 0; Date.now() < endsAt; turn++) {
      await sleep(500 + random() * 1000);
      const [name, abuse] = Object.entries(ABUSES)[turn % 4];
      tally(name);
      await abuse(Math.floor(random() * SERVERS));
    }
  }

  /** Retries until it sees the stored answer. An unknown outcome is given time to become a result. */
  async function pay(payment) {
    const { user, key, mode, workMs } = payment;
    for (let attempt = 0, unknowns = 0; attempt < MAX_ATTEMPTS && !payment.ending; attempt++) {
      const server = pick(...servers);
      const wasUp = !server.wasKilled;
      const headers = { "x-user": user, "idempotency-key": key, "x-sent-at": `${Date.now()}` };
      const init = {
        method: "POST",
        headers,
        body: JSON.stringify({ workMs }),
        signal: AbortSignal.timeout(pick(150, 5000, 5000)),
      };
      const answer = await fetch(`${server.url}/${mode}`, init)
        .then(async (response) => ({
          isReplay: response.headers.has("idempotent-replayed"),
          ...(await response.json()),
        }))
        .catch(() => ({ code: "no answer" }));
      if (wasUp) payment.servers.add(server);
      tally(answer.isReplay ? "replays" : (answer.code ?? "handlers' own responses"));
      if (answer.id) payment.answers.push(answer.id);
      if (answer.isReplay) payment.replays.push(answer.id);
      if (answer.isReplay) payment.ending = "replayed";
      const isUnknown = answer.code === "idempotency-outcome-unknown";
      if (isUnknown && ++unknowns === 8) payment.ending = "unknown";
      await sleep(isUnknown ? 1000 : random() * 400);
    }
    payment.wasCutOff = [...payment.servers].some((server) => server.wasKilled);
  }

  async function client() {
    while (Date.now() < endsAt && payments.length < MAX_PAYMENTS) {
      // Users share their keys.
      const [user, key] = [`user-${payments.length % USERS}`, `key-${Math.floor(payments.length / USERS)}`];
      const payment = {
        user,
        key,
        mode: pick("refuse", "rerun"),
        workMs: pick(0, 20, 500, LEASE_MS * 2.5),
        answers: [],
        replays: [],
        servers: new Set(),
      };
      payments.push(payment);
      await Promise.all(Array.from({ length: pick(1, 1, 3) }, () => pay(payment)));
    }
  }

  try {
    redis.inject({
      kind: "drop",
      when: () => Date.now() < endsAt && random() < 0.03 && tally("Redis replies dropped"),
    });
    await Promise.all([storm(), ...Array.from({ length: CLIENTS }, client)]);
    const ledger = readFileSync(env.LEDGER, "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    const runs = audit(payments, ledger);
    const unknown = payments.filter(({ ending }) => ending === "unknown").length;
    console.log(
      `The guard: ${payments.length} payments, ${runs.length} runs, of which ${runs.filter(({ attempt }) => attempt > 1).length} reruns; ${unknown} unknown outcomes`,
    );
    for (const [name, count] of [...counts].sort()) console.log(`${`${count}`.padStart(8)}  ${name}`);
  } finally {
    await Promise.all([...servers.map((server) => server.stop()), redis.close(), durable.stop()]);
    rmSync(folder, { recursive: true });
  }
}
