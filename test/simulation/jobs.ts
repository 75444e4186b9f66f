/** Producers and workers of the real queue, in the same weather. */
import { createQueue, memoryJobStore } from "edgeward/jobs";
import { chooseWeather, LEASE_MS, overNetwork, runFleet, STORE_TIMEOUT_MS, STORM_MS } from "./faults.ts";
import { createJobStore } from "./internals.ts";

const JOBS = 12;
const CONCURRENCY = 3;
/** Long enough after the storm for every job to have had its turn. */
const STOP_AT_MS = STORM_MS + 90_000;

export function simulateJobs(world, tally) {
  const weather = chooseWeather(world);
  const store = memoryJobStore({ now: world.storeNow });
  const accepted = new Map();
  const running = new Set();
  /** For each job, the attempts that gave a result. */
  const results = new Map();

  async function handle(process, payload, { id, attempt, signal, progress }) {
    const run = { process, signal };
    running.add(run);
    tally("job attempts");
    // A process that has been paused cannot know that its lease has ended until its timers run again.
    const live = [...running].filter(
      (other) => other.process.isAlive && !other.signal.aborted && other.process.pausedUntil < world.now - 1,
    );
    world.check(live.length <= CONCURRENCY, "concurrency holds", `${live.length} jobs are running`);
    await world.sleep(world.pick(5, 200, LEASE_MS * 1.5));
    running.delete(run);
    progress(1);
    if (attempt < 3 && world.chance(0.2)) throw new Error("try again");
    results.set(id, [...(results.get(id) ?? []), attempt]);
    return { payload, attempt };
  }

  function boot(process) {
    const network = overNetwork(world, weather, process, store, {
      echoes: ["enqueue", "claim", "renew", "settle"],
      tally,
    });
    const queue = createQueue({
      store: createJobStore(network, STORE_TIMEOUT_MS),
      name: "simulated",
      handler: (payload, context) => handle(process, payload, context),
      concurrency: CONCURRENCY,
      maxAttempts: 50,
      lease: LEASE_MS,
      backoff: { base: 100, cap: 1000 },
      onEvent() {},
    });
    world.schedule(process, 0, () => {
      const worker = queue.work();
      setTimeout(worker.stop, STOP_AT_MS - world.now);
    });
    return { queue };
  }

  function produce(fleet, payload) {
    const process = world.pick(...fleet);
    world.schedule(process, 0, () =>
      process.queue.enqueue(payload, { user: "alice", delay: world.pick(0, 0, 2000) }).then(
        ({ id }) => accepted.set(id, payload) && tally("jobs accepted"),
        (error) =>
          world.check(
            error.code === "store-unavailable",
            "an enqueue fails only with the store",
            error.message,
          ),
      ),
    );
  }

  return {
    start() {
      const fleet = runFleet(world, weather, boot, tally);
      for (let payload = 0; payload < JOBS; payload++)
        world.schedule(world.outside, world.between(0, STORM_MS), () => produce(fleet, payload));
    },
    async finish() {
      for (const [id, payload] of accepted) {
        const { state = "absent", outcome } = await store.inspect("simulated", id);
        const result = state === "done" ? JSON.parse(outcome) : {};
        const isRight = result.payload === payload && results.get(id).includes(result.attempt);
        world.check(isRight, "no accepted job is lost", `job ${payload} is ${state}`);
      }
    },
  };
}
