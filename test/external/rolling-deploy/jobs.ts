/** The second version runs, retries and redrives the jobs of the first. */
import { expect, it } from "vitest";
import { gate, until } from "../../support/time.ts";

const EMPTY = { queued: 0, delayed: 0, running: 0, dead: 0, oldestAgeMs: 0 };
const noWait = () => 0;
const failing = (message) => () => Promise.reject(new Error(message));

/** Drains a queue until one drain has done something of this kind, such as "done". */
const drainUntil = (queue, ending) => until(async () => (await queue.drain({ maxJobs: 1 }))[ending] > 0);

export function checkJobs(deploy) {
  it("runs jobs in the order in which the two enqueued them, and both read the results", async () => {
    const { first, second } = deploy();
    const seen = [];
    async function handler(payload, { progress }) {
      seen.push(payload.page);
      await progress({ page: payload.page });
      return { rendered: payload };
    }
    const queues = [first.queue(), second.queue({ concurrency: 1, handler })];
    const payloads = [0, 1, 2, 3, 4].map((page) => ({ page, text: "é|\n".repeat(page * 2000), list: [] }));
    const jobs = [];
    for (const payload of payloads)
      jobs.push(await queues[payload.page % 2].enqueue(payload, { user: "alice" }));
    expect(await queues[1].drain()).toMatchObject({ done: 5, retried: 0, dead: 0, lost: 0 });
    expect(seen).toEqual([0, 1, 2, 3, 4]);

    for (const queue of queues) {
      for (const [page, { id }] of jobs.entries()) {
        const done = { state: "done", attempts: 1, progress: { page }, result: { rendered: payloads[page] } };
        expect(await queue.status(id, { user: "alice" })).toEqual(done);
        expect(await queue.status(id, { user: "bob" })).toBeUndefined();
      }
      expect(await queue.counts()).toEqual(EMPTY);
    }
  });

  it("makes no second job for an id, before or after the job has run", async () => {
    const { first, second } = deploy();
    const [producer, worker] = [first.queue(), second.queue({ handler: (payload) => payload })];
    const options = { id: "november", user: "alice" };
    const job = await producer.enqueue("original", options);
    expect(await worker.enqueue("duplicate", options)).toEqual(job);
    expect(await worker.drain()).toMatchObject({ done: 1 });
    expect(await producer.enqueue("duplicate", options)).toEqual(job);
    expect([(await producer.status(job.id)).result, await worker.counts()]).toEqual(["original", EMPTY]);
  });

  it("leaves a delayed job until it is due", async () => {
    const { first, second } = deploy();
    await first.queue().enqueue("later", { delay: "1h" });
    const worker = second.queue({ handler: () => "done" });
    const { done, nextInMs } = await worker.drain();
    expect([done, Math.round(nextInMs / 600_000), await worker.counts()]).toEqual([
      0,
      6,
      { ...EMPTY, delayed: 1 },
    ]);
  });

  it("counts a user's backlog together, and frees it whoever runs the jobs", async () => {
    const { first, second } = deploy();
    const queues = [first, second].map((version) => version.queue({ maxPerUser: 2, handler: () => "done" }));
    const enqueueAtBoth = () =>
      Promise.allSettled(queues.map((queue) => queue.enqueue(1, { user: "alice" })));
    const refusals = async () => (await enqueueAtBoth()).map(({ reason }) => reason?.code);
    for (const worker of queues) {
      expect(await refusals()).toEqual([undefined, undefined]);
      expect(await refusals()).toEqual(["too-many-jobs", "too-many-jobs"]);
      expect(await worker.drain()).toMatchObject({ done: 2 });
    }
  });

  it("leaves a running job alone, and counts it against the concurrency", async () => {
    const { first, second } = deploy();
    const work = gate();
    const owner = first.queue({ concurrency: 1, handler: work.pass });
    const other = second.queue({ concurrency: 1, handler: () => "done" });
    for (const payload of [1, 2]) await owner.enqueue(payload);
    const draining = owner.drain({ maxJobs: 1 });
    await work.reached;
    expect(await other.drain()).toMatchObject({ done: 0 });
    expect(await other.counts()).toMatchObject({ running: 1, queued: 1 });
    work.open();
    expect([(await draining).done, (await other.drain()).done]).toEqual([1, 1]);
  });

  it("retries a job that failed", async () => {
    const { first, second } = deploy();
    const failer = first.queue({ backoff: noWait, handler: failing("printer jam") });
    const { id } = await failer.enqueue("report");
    await drainUntil(failer, "retried");
    const worker = second.queue({ handler: (payload, { attempt }) => [payload, attempt] });
    expect(await worker.status(id)).toMatchObject({ state: "queued", attempts: 1, error: "printer jam" });
    await drainUntil(worker, "done");
    expect(await failer.status(id)).toMatchObject({ state: "done", attempts: 2, result: ["report", 2] });
  });

  it("adds up the attempts of both, lists the dead job, and redrives it", async () => {
    const { first, second } = deploy();
    const options = { maxAttempts: 2, backoff: noWait, handler: failing("printer jam") };
    const queues = [first.queue(options), second.queue(options)];
    const { id } = await queues[0].enqueue({ month: 11 }, { user: "alice" });
    await drainUntil(queues[0], "retried");
    await drainUntil(queues[1], "dead");
    const dead = {
      id,
      payload: { month: 11 },
      attempts: 2,
      error: "printer jam",
      diedAt: expect.any(Number),
    };
    for (const queue of queues) expect(await queue.dead()).toEqual([dead]);

    expect([await queues[0].redrive(id), await queues[1].redrive(id)]).toEqual([true, false]);
    await drainUntil(second.queue({ handler: (payload) => payload }), "done");
    expect(await queues[0].status(id)).toMatchObject({ state: "done", attempts: 1, result: { month: 11 } });
    expect(await queues[0].counts()).toEqual(EMPTY);
  });

  it("drops the other's oldest dead job past maxDead", async () => {
    const { first, second } = deploy();
    const options = { maxAttempts: 1, maxDead: 1, handler: failing("printer jam") };
    const queues = [first.queue(options), second.queue(options)];
    const jobs = [];
    for (const queue of queues) {
      jobs.push(await queue.enqueue("report"));
      await drainUntil(queue, "dead");
    }
    for (const queue of queues) {
      expect((await queue.dead()).map(({ id }) => id)).toEqual([jobs[1].id]);
      expect(await queue.status(jobs[0].id)).toBeUndefined();
    }
  });

  it("takes over the job of a killed worker", async () => {
    const { first, second } = deploy();
    const { id } = await first.queue().enqueue("report");
    expect(await first.crashDuring("job")).toEqual({ id, payload: "report", attempt: 1 });
    await drainUntil(second.queue({ handler: (payload, { attempt }) => [payload, attempt] }), "done");
    expect(await first.queue().status(id)).toMatchObject({ state: "done", result: ["report", 2] });
  });

  it("buries a job that has killed a worker of each version", async () => {
    const { first, second } = deploy();
    const { id } = await first.queue().enqueue("poison");
    expect(await first.crashDuring("job")).toMatchObject({ id, attempt: 1 });
    expect(await second.crashDuring("job")).toMatchObject({ id, attempt: 2 });
    await drainUntil(first.queue({ maxAttempts: 2, handler: () => "done" }), "dead");
    expect(await second.queue().dead()).toMatchObject([{ id, payload: "poison", attempts: 2 }]);
    expect(await second.queue().counts()).toEqual({ ...EMPTY, dead: 1 });
  });
}
