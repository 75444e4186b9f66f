/** All that the simulator takes from behind the package's entry points. */
export { createDatabase } from "../../adapters/testing/database.ts";
export { startEmbedded } from "../../adapters/testing/engines/embedded.ts";
export { listAnswer } from "../../adapters/testing/rest/answer.ts";
export { createSlowLink } from "../../adapters/testing/slow-link.ts";
export { remoteJobStore } from "../../src/jobs/remote.ts";
export { StoreError } from "../../src/store/call-scope.ts";
export { withRefusalCache } from "../../src/store/refusal-cache.ts";
export { remoteStore } from "../../src/store/remote.ts";
export { wholeNumber } from "../../src/support/options.ts";
