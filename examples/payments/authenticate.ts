import { createMiddleware } from "hono/factory";
import type { AppEnv } from "./env.ts";
import { problem } from "./problem.ts";

/** A TOY: it believes that whoever sends the token `demo-alice` is alice. Put your own check here. */
export const authenticate = createMiddleware<AppEnv>(async (c, next) => {
  const userId = /^Bearer demo-([\w-]{1,64})$/i.exec(c.req.header("Authorization") ?? "")?.[1];
  if (!userId) {
    c.header("WWW-Authenticate", "Bearer");
    return problem(c, 401, "unauthenticated", 'Send a header such as "Authorization: Bearer demo-alice".');
  }
  c.set("userId", userId);
  return next();
});
