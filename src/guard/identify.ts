/** The first step: who is calling, under which key, and against which counters. */
import { findClient } from "../http/address.ts";
import type { RequestBody } from "../http/body.ts";
import { mountPath, type Platform, peerAddress } from "../http/platform.ts";
import type { Refusal } from "../http/problem.ts";
import type { Keyed } from "../idempotency/claim.ts";
import { fingerprintRequest, fingerprintValue, NO_FINGERPRINT } from "../idempotency/fingerprint.ts";
import { checkKey, parseKey } from "../idempotency/key.ts";
import type { Idempotency } from "../idempotency/options.ts";
import { isSameCounter, type PolicyCheck, toCheck } from "../rate-limit/check.ts";
import { checkCost, type Scope } from "../rate-limit/policy.ts";
import { ANONYMOUS, checkId, GLOBAL, type Subject } from "../store/keys.ts";
import type { Settings } from "./options.ts";
import type { Passage } from "./passage.ts";

/** What a framework adds for middleware that looks at the request. */
export interface Inspectable<Context> extends Passage<Context> {
  readonly request: Request;
  readonly platform: Platform;
  /** Reads the body and leaves it readable for the handler. Gives nothing if it is over `maxBytes`. */
  bufferBody(maxBytes: number): Promise<RequestBody | undefined>;
}

export interface Intent<Context> {
  keyed: Keyed | undefined;
  checks: PolicyCheck<Context>[];
}

export async function identify<Context>(
  settings: Settings<Context>,
  passage: Inspectable<Context>,
): Promise<Intent<Context> | Refusal> {
  const { idempotency } = settings;
  const id = await settings.user?.(passage.context);
  const user: Subject | undefined = (id ?? "") === "" ? undefined : { kind: "user", id: checkId("user", id) };
  // Inside another claim there is nothing to add: it has the key that `required` would ask for.
  const takesKey = idempotency?.methods.includes(passage.request.method) && !passage.visit.idempotency;
  const keyed = idempotency && takesKey ? await identifyKey(idempotency, passage, user) : undefined;
  if (keyed && "code" in keyed) return keyed;

  const checks: PolicyCheck<Context>[] = [];
  for (const limit of await settings.limits(passage.context)) {
    const cost = typeof limit.cost === "number" ? limit.cost : checkCost(await limit.cost(passage.context));
    const counters = limit.counters ?? settings.store(passage.context);
    addCheck(checks, toCheck(counters, subjectOf(limit.scope, user, settings, passage), limit, cost));
  }
  // A counter that middleware further out has charged is charged only what more this one asks.
  for (const earlier of passage.visit.charged) {
    for (const check of checks)
      if (isSameCounter(earlier, check)) check.cost = Math.max(0, check.cost - earlier.cost);
  }
  return { keyed, checks };
}

/** Two policies on one counter become one check, as strict as either. */
function addCheck<Context>(checks: PolicyCheck<Context>[], check: PolicyCheck<Context>): void {
  const twin = checks.find((other) => isSameCounter(other, check));
  if (!twin) {
    checks.push(check);
    return;
  }
  const cost = Math.max(twin.cost, check.cost);
  if (twin.dryRun === check.dryRun ? check.burst < twin.burst : twin.dryRun) Object.assign(twin, check);
  twin.cost = cost;
}

function subjectOf<Context>(
  scope: Scope,
  user: Subject | undefined,
  settings: Settings<Context>,
  passage: Inspectable<Context>,
): Subject {
  if (scope === "global") return GLOBAL;
  if (scope === "user" && user) return user;
  const address = findClient(
    peerAddress(passage.request, passage.platform),
    passage.request.headers,
    settings.trust,
  );
  if (address) return { kind: "address", id: address };
  const message =
    "edgeward: callers with no user and no client address share one limit. See the user and trustProxy options";
  passage.emit({ type: "warning", code: "no-caller", message });
  return { kind: "address", id: "unknown" };
}

async function identifyKey<Context>(
  options: Idempotency<Context>,
  passage: Inspectable<Context>,
  user: Subject | undefined,
): Promise<Keyed | Refusal | undefined> {
  const { header, maxRequestBytes } = options;
  const tooLarge = (): Refusal => ({
    code: "request-too-large",
    status: 413,
    detail: `The body is over ${maxRequestBytes} bytes.`,
  });
  // A key function may read the body, so the bound has to come first.
  let body = options.key && (await passage.bufferBody(maxRequestBytes));
  if (options.key && !body) return tooLarge();

  const value = options.key ? await options.key(passage.context) : passage.request.headers.get(header);
  if (value === undefined || value === null) {
    const detail = `This request needs an idempotency key${options.key ? "" : ` in its ${header} header`}.`;
    return options.required ? { code: "idempotency-key-missing", status: 400, detail } : undefined;
  }
  const key = options.key ? checkKey(value) : parseKey(value as string);
  if (typeof key !== "string") return key;
  const owner = user ?? (options.anonymous ? ANONYMOUS : undefined);
  if (!owner)
    return {
      code: "idempotency-user-missing",
      status: 400,
      detail: "An idempotency key belongs to a user, and this request has none.",
    };
  passage.visit.hasKey = true;

  body ??= await passage.bufferBody(maxRequestBytes);
  if (!body) return tooLarge();
  if (options.fingerprint === false) return { owner, key, fingerprint: NO_FINGERPRINT };
  const fingerprint = options.fingerprint
    ? fingerprintValue(await options.fingerprint(passage.context))
    : fingerprintRequest(passage.request, body, mountPath(passage.platform));
  return { owner, key, fingerprint: await fingerprint };
}
