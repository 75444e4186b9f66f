import { simulateJobs } from "./jobs.ts";
import { simulatePayments } from "./payments.ts";
import { createWorld } from "./world.ts";

/** Plays one seed for the guard and for the queue. Gives the violations, and adds what happened to `counts`. */
export async function simulate(seed, counts = new Map()) {
  const tally = (name) => counts.set(name, (counts.get(name) ?? 0) + 1);
  const violations = [];
  for (const scenario of [simulatePayments, simulateJobs]) {
    const world = createWorld(seed);
    const { start, finish } = scenario(world, tally);
    await world.run(start);
    await finish();
    violations.push(...world.violations.map((violation) => `seed ${seed}: ${violation}`));
  }
  return violations;
}
