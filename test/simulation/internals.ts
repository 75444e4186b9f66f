/** All that the simulator takes from behind the package's entry points. */

export { remoteJobStore } from "../../src/jobs/remote.ts";
export { StoreError } from "../../src/stores/call-scope.ts";
export { withRefusalCache } from "../../src/stores/resilience/refusal-cache.ts";
export { remoteStore } from "../../src/stores/resilience/remote.ts";
export { wholeNumber } from "../../src/support/options.ts";
export { createDatabase } from "../../tools/testing/database.ts";
export { startEmbedded } from "../../tools/testing/engines/embedded.ts";
export { listAnswer } from "../../tools/testing/rest/answer.ts";
export { createSlowLink } from "../../tools/testing/slow-link.ts";
