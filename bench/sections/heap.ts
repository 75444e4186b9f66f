import { load, SCENARIOS, statsOf } from "../support/load.ts";
import { figure, progress, table } from "../support/report.ts";
import { withServers } from "../support/servers.ts";

const STEP = 100_000;
const STEPS = 5;

/** The server's heap after a collection, as all four scenarios take turns. */
export async function heap({ redis }) {
  const rows = await withServers(redis, "node", ["edgeward"], async ({ edgeward }) => {
    const samples = [];
    let requests = 0;
    // The first sample comes after one step, which is the warm-up.
    while (samples.length <= STEPS) {
      const target = requests + STEP;
      progress(`Heap: ${figure(requests)} requests`);
      while (requests < target) {
        for (const scenario of Object.keys(SCENARIOS))
          requests += (await load(edgeward, scenario, { connections: 32, seconds: 1 })).requests;
      }
      samples.push([figure(requests), figure((await statsOf(edgeward, "?gc=1")).heapBytes / 1e6, 1)]);
    }
    return samples;
  });
  table("Heap", ["Requests so far", "MB"], rows);
}
