/** Real requests on workerd, which kills one that waits for another's promise and drops an ended one's work. */
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { launchEntry } from "../runtimes/launch.ts";
import { begin, send } from "../runtimes/support/http.ts";
import { until } from "../support/until.ts";

let worker: Awaited<ReturnType<typeof launchEntry>>;
let scenes = 0;

// Finding a dead request takes over two seconds of real time, so the tests all wait together.
vi.setConfig({ maxConcurrency: 20 });

beforeAll(async () => {
  worker = await launchEntry("workerd", "test/async/fixtures/shared.ts");
});
afterAll(async () => {
  await worker.stop();
  expect(worker.output()).not.toMatch(/hung|Cannot perform I\/O/);
});

function newScene(kind) {
  const url = `${worker.url}/${scenes++}`;
  const state = async () => (await send(`${url}/state`)).json;
  return {
    state,
    open: (name) => send(`${url}/open/${name}`),
    /** Resolves once the request is in line. */
    async arrive(name, flags = "") {
      const call = begin(`${url}/${kind}/${name}?${flags}`, { body: name });
      await until(async () => (await state()).arrived.includes(name));
      return { ...call, text: async () => `${(await call.answer()).bytes}` };
    },
  };
}

const texts = (calls) => Promise.all(calls.map((call) => call.text()));

describe.concurrent("requests that share module-scope state", () => {
  test.for([
    ["pool", 2],
    ["queue", 1],
  ])("take turns in a %s, each running its own task", async ([kind, places]) => {
    const scene = newScene(kind);
    const names = ["a", "b", "c", "d", "e"];
    const calls = [];
    for (const name of names) calls.push(await scene.arrive(name, "hold"));
    for (const name of names) await scene.open(name);
    expect(await texts(calls)).toEqual(names);
    expect(await scene.state()).toMatchObject({ started: names, mostRunning: places });
  });

  test("share one run of a single flight", async () => {
    const scene = newScene("flight");
    const calls = [await scene.arrive("a", "hold"), await scene.arrive("b"), await scene.arrive("c")];
    await scene.open("a");
    expect(await texts(calls)).toEqual(["a", "a", "a"]);
    expect((await scene.state()).started).toEqual(["a"]);
  });

  test("keep waiting for a live holder for longer than it takes to find a dead one", async () => {
    const [queue, flight, clock] = ["queue", "flight", "queue"].map(newScene);
    const calls = [];
    for (const scene of [queue, flight]) calls.push(await scene.arrive("a", "hold"), await scene.arrive("b"));
    await clock.arrive("dead", "hold&leave");
    await (await clock.arrive("next")).text();
    for (const scene of [queue, flight]) {
      expect((await scene.state()).started).toEqual(["a"]);
      await scene.open("a");
    }
    expect(await texts(calls)).toEqual(["a", "b", "a", "a"]);
  });

  test("get the result of a leader that has answered, if it gave its waitUntil", async () => {
    const scene = newScene("flight");
    await (await scene.arrive("a", "hold&leave&keep")).text();
    const follower = await scene.arrive("b");
    await scene.open("a");
    expect(await follower.text()).toBe("a");
  });

  test("are no longer refused once a full pool's holder is found dead", async () => {
    const scene = newScene("tight");
    await scene.arrive("a", "hold&leave");
    let calls = 0;
    const answer = async () => (await scene.arrive(`b${calls++}`)).text();
    expect(await answer()).toBe("queue-full");
    await until(async () => (await answer()) !== "queue-full");
  });

  test("get past waiters that have gone", async () => {
    const scene = newScene("queue");
    await scene.arrive("a", "hold");
    for (let index = 0; index < 12; index++) await scene.arrive(`gone${index}`, "leave");
    const last = await scene.arrive("z");
    await scene.open("a");
    expect(await last.text()).toBe("z");
    expect((await scene.state()).started).toEqual(["a", "z"]);
  });

  const endings = {
    answers: "hold&leave",
    disconnects: "hold",
    "disconnects under its signal": "hold&signal",
  };
  for (const kind of ["pool", "queue", "flight"]) {
    for (const [ending, flags] of Object.entries(endings)) {
      test(`go on in a ${kind} whose holder ${ending}`, async () => {
        const scene = newScene(kind);
        const holders = [];
        for (const name of kind === "pool" ? ["a", "a2"] : ["a"])
          holders.push(await scene.arrive(name, flags));
        const calls = [await scene.arrive("b", "hold"), await scene.arrive("c", "hold")];
        if (ending !== "answers") for (const holder of holders) holder.disconnect();
        await until(async () => (await scene.state()).started.some((name) => name === "b" || name === "c"));
        for (const name of ["b", "c"]) await scene.open(name);
        const answers = await texts(calls);
        const { started } = await scene.state();
        if (kind === "flight") expect([started.length, ...answers]).toEqual([2, started[1], started[1]]);
        else expect(answers).toEqual(["b", "c"]);
      });
    }
  }
});
