/** edgeward as it runs under another server, such as @hono/node-server alone: without our adapter's shortcuts. */
import createApp from "./edgeward.ts";

export default (settings) => {
  const app = createApp(settings);
  return { fetch: (request) => app.fetch(request) };
};
