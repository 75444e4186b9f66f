import { fork } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../../test/support/until.ts";
import { figure, interleaved, median, spread, table } from "../support/report.ts";
import { queueOn, repeat, timed } from "./support.ts";

const TWENTY = Array.from({ length: 20 });

function post(url) {
  return new Promise((resolve, reject) => {
    const onResponse = (response) =>
      response.statusCode < 300
        ? response.resume().on("end", resolve)
        : reject(new Error(`${url} answered ${response.statusCode}`));
    request(url, { method: "POST" }, onResponse).on("error", reject).end();
  });
}

export async function responses(redis) {
  const children = ["api", "worker"].map((role) => {
    const BENCH = JSON.stringify({ role, url: redis.url, token: redis.token });
    return fork(new URL("process.ts", import.meta.url), { env: { ...process.env, BENCH }, timeout: 120_000 });
  });
  try {
    const signal = AbortSignal.timeout(30_000);
    const [[url]] = await Promise.all(children.map((child) => once(child, "message", { signal })));
    const queue = queueOn(redis, "cpu");
    const results = await interleaved("responses", ["inline", "queued"], 3, async (path) => {
      const times = await Promise.all(TWENTY.map(() => timed(() => post(`${url}/${path}`))));
      await until(async () => {
        const { queued, running } = await queue.counts();
        return queued + running === 0;
      });
      return median(times);
    });
    const inline = median(results.get("inline"));
    table(
      "20 parallel requests for 100 ms of CPU work",
      ["Work", "Median response, ms", "Spread", "Times lower"],
      [...results].map(([path, runs]) => [
        path,
        figure(median(runs)),
        spread(runs),
        figure(inline / median(runs), 1),
      ]),
    );
  } finally {
    await Promise.all(children.map((child) => child.kill("SIGKILL") && once(child, "exit")));
  }
}

export async function pace(redis) {
  const queue = queueOn(redis, "sleep", { handler: () => sleep(100), concurrency: 2 });
  const results = await interleaved("pace", ["drain"], 3, async () => {
    await repeat(20, 20, () => queue.enqueue({}));
    return timed(() => queue.drain());
  });
  table(
    "20 waiting jobs that sleep 100 ms, at concurrency 2",
    ["Ideal, ms", "Median, ms", "Spread"],
    [...results.values()].map((runs) => [figure(1000), figure(median(runs)), spread(runs)]),
  );
}
