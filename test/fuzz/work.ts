/**
 * Measures work as the number of blocks of code that V8 has run, which does not depend on how busy the machine
 * is. A call to a built-in function counts once, whatever it does.
 */
import { Session } from "node:inspector/promises";
import { afterAll } from "vitest";

/**
 * Returns a function that gives the work done since its last call, in the files whose URL passes `isCounted`. V8
 * counts only in code that it compiles from now on, so import that code afterwards.
 */
export async function startCounting(isCounted) {
  const session = new Session();
  session.connect();
  afterAll(() => session.disconnect());
  await session.post("Profiler.enable");
  await session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
  return async function takeWork() {
    const { result } = await session.post("Profiler.takePreciseCoverage");
    return result
      .filter(({ url }) => isCounted(url))
      .flatMap(({ functions }) => functions.flatMap(({ ranges }) => ranges))
      .reduce((sum, { count }) => sum + count, 0);
  };
}
