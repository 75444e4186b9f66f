import { guard } from "edgeward/hono";
import { redisStore } from "edgeward/redis";
import { createApi, user } from "./routes.ts";

export default ({ url, token, prefix }) => {
  const store = redisStore({ url, token, prefix });
  const stats = { outages: 0 };
  const onEvent = ({ type }) => {
    if (type === "store-error") stats.outages++;
  };
  return createApi(
    (limit) => [
      guard({ store, user, timeout: "5s", rateLimit: { limit, window: "1h" }, idempotency: true, onEvent }),
    ],
    stats,
  );
};
