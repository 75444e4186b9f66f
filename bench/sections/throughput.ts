import { writeFileSync } from "node:fs";
import { barChart } from "../support/chart.ts";
import { load, SCENARIOS } from "../support/load.ts";
import { figure, interleaved, median, medianOf, spread, table } from "../support/report.ts";
import { LABELS, withServers } from "../support/servers.ts";

export const CONNECTIONS = 32;

export const casesOf = (stacks, scenarios = Object.keys(SCENARIOS)) =>
  scenarios.flatMap((scenario) =>
    stacks
      .filter((stack) => stack !== "hono-rate-limiter" || SCENARIOS[scenario].method === "GET")
      .map((stack) => ({ scenario, stack })),
  );

async function measure(runtime, stacks, { redis, rounds, seconds }) {
  const cases = casesOf(stacks);
  const results = await withServers(redis, runtime, stacks, (servers) =>
    interleaved(`Throughput on ${runtime}`, cases, rounds, async ({ scenario, stack }) => {
      redis.resetCounts();
      const run = await load(servers[stack], scenario, { connections: CONNECTIONS, seconds });
      return { ...run, trips: redis.counts.roundTrips / run.requests };
    }),
  );
  const ratesOf = (scenario, stack) =>
    results
      .get(cases.find((item) => item.scenario === scenario && item.stack === stack))
      .map((run) => run.perSecond);
  const rate = (scenario, stack) => median(ratesOf(scenario, stack));
  // Taken within each round, where the two ran seconds apart on much the same machine.
  function ratio(scenario, stack) {
    const ratios = ratesOf(scenario, stack).map(
      (theirs, round) => ratesOf(scenario, "edgeward")[round] / theirs,
    );
    return `${figure(median(ratios), 2)} ${spread(ratios)}`;
  }
  table(
    `${runtime}, ${CONNECTIONS} connections`,
    [
      "Scenario",
      "Stack",
      "Requests/s",
      "Spread",
      "edgeward ÷ this",
      "Server CPU, µs",
      "p50, ms",
      "p99, ms",
      "HTTP calls to Redis per request",
    ],
    [...results].map(([{ scenario, stack }, runs]) => [
      scenario,
      LABELS[stack],
      figure(rate(scenario, stack)),
      spread(runs.map((run) => run.perSecond)),
      stack === "edgeward" ? "" : ratio(scenario, stack),
      figure(medianOf(runs, "cpuUs")),
      figure(medianOf(runs, "p50Ms"), 1),
      figure(medianOf(runs, "p99Ms"), 1),
      figure(medianOf(runs, "trips"), 2),
    ]),
  );
  return Object.keys(SCENARIOS).map((scenario) => [
    scenario,
    casesOf(stacks, [scenario]).map(({ stack }) => [LABELS[stack], rate(scenario, stack)]),
  ]);
}

export async function node(settings) {
  const groups = await measure("node", Object.keys(LABELS), settings);
  if (settings.chart)
    writeFileSync(
      settings.chart,
      barChart(`Requests a second on Node, at ${CONNECTIONS} connections`, groups),
    );
}

export const deno = (settings) => measure("deno", ["bare", "edgeward"], settings);
export const workerd = (settings) => measure("workerd", ["bare", "edgeward"], settings);
