/** `npm run chaos`. Needs redis-server, and takes about a minute and a half. A violation is thrown. */
import { guardChaos } from "./guard.ts";
import { jobsChaos } from "./jobs.ts";

await guardChaos();
await jobsChaos();
console.log("No violation.");
