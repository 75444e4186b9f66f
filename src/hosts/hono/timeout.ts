import type { Context, Env, MiddlewareHandler } from "hono";
import { COMMON_OPTIONS, type CommonOptions, toCommonSettings } from "../../guard/common-options.ts";
import { Frame } from "../../guard/frame.ts";
import { finish } from "../../guard/respond.ts";
import { run } from "../../guard/run.ts";
import { underDeadline } from "../../guard/timeout.ts";
import { type TimeoutSettings, toTimeout } from "../../guard/timeout-options.ts";
import type { Duration } from "../../support/duration.ts";
import { checkNames, isObject } from "../../support/options.ts";
import type { AnyEnv } from "./env.ts";
import { HonoHost } from "./host.ts";

export type TimeoutOptions<Context> = TimeoutSettings & CommonOptions<Context>;

/**
 * The guard's timeout alone: `timeout("5s")`. It aborts `c.var.guard.signal`, and cooperates with an
 * `idempotency` that is mounted on either side of it.
 */
export function timeout<E extends Env = AnyEnv>(
  option: Duration | TimeoutOptions<Context<E>>,
): MiddlewareHandler<E> {
  const options = (isObject(option) ? option : { after: option }) as TimeoutOptions<Context>;
  checkNames("timeout", options, ["after", "grace", ...COMMON_OPTIONS]);
  const limit = toTimeout({ after: options.after, grace: options.grace });
  const settings = toCommonSettings(options);
  return async function timeout(c, next) {
    const frame = new Frame(settings, new HonoHost(c, next));
    finish(frame, await underDeadline(frame, limit, () => run(frame)));
  };
}
