/** A producer and two workers of the real queue, on its real scripts. */
import { createQueue, redisJobStore } from "edgeward/jobs";
import { newProcess } from "../world.ts";
import { BUSY_MS, chooseCondition, LEASE_MS } from "./conditions.ts";
import { CREDENTIALS, createNetwork } from "./network.ts";

const JOBS = 5;
const GIVE_UP_MS = BUSY_MS + 120_000;

export async function simulateQueue(world, tally) {
  const condition = chooseCondition(world);
  const network = await createNetwork(world, condition, tally);
  const check = (holds, invariant, detail) =>
    world.check(holds, invariant, `${detail}, under ${condition.name}`);
  /** The state in which each accepted job was last seen. */
  const states = new Map();

  function open() {
    return createQueue({
      store: redisJobStore(CREDENTIALS),
      name: "simulated",
      async handler() {
        await world.sleep(world.pick(5, 200, 1500));
        if (world.chance(0.2)) throw new Error("try again");
      },
      maxAttempts: 50,
      lease: LEASE_MS,
      backoff: { base: 100, cap: 1000 },
      onEvent({ type, operation, reason }) {
        const isFalseAlarm = type === "store-error" && !condition.spell;
        check(
          !isFalseAlarm,
          "a Redis that answers in time gives no store error",
          `the queue's ${operation} failed (${reason})`,
        );
      },
    });
  }

  /** `onEvent` has already judged a store's failure. */
  function tolerate(error) {
    check(error.code === "store-unavailable", "the queue fails only with the store", error.message);
  }

  async function produce(queue, payload) {
    const { id } = await queue.enqueue(payload, { delay: world.pick(0, 1000, 2000) });
    states.set(id, "queued");
    tally("jobs accepted");
  }

  async function watch(queue) {
    const unfinished = () => [...states.keys()].filter((id) => states.get(id) !== "done");
    while (unfinished().length > 0 && world.now < GIVE_UP_MS) {
      await world.sleep(5000);
      for (const id of unfinished()) states.set(id, (await queue.status(id).catch(tolerate))?.state);
    }
  }

  async function play() {
    await world.sleep(Math.max(0, (condition.spell?.from ?? 0) - 1000));
    const workers = [newProcess(), newProcess()];
    for (const process of workers)
      world.schedule(process, 0, () => Object.assign(process, { worker: open().work() }));
    const queue = open();
    for (let payload = 0; payload < JOBS; payload++) {
      await produce(queue, payload).catch(tolerate);
      await world.sleep(world.pick(0, 500));
    }
    await watch(queue);
    for (const process of workers) world.schedule(process, 0, () => process.worker.stop());
  }

  return {
    fetch: network.fetch,
    start: () => world.schedule(newProcess(), 0, play),
    finish() {
      for (const [id, state] of states)
        check(state === "done", "no accepted job is lost", `job ${id} is ${state}`);
    },
  };
}
