import { runCases } from "./kit.ts";

export default { fetch: async () => Response.json(await runCases()) };
