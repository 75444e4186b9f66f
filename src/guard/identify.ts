/** The first step: who is calling, under which key, and against which counters. */

import { mountPath, type Platform, peerAddress } from "../hosts/platform.ts";
import { findClient } from "../http/address.ts";
import type { BodySource, RequestBody } from "../http/body.ts";
import type { Refusal } from "../http/problem.ts";
import type { Keyed } from "../idempotency/claim.ts";
import { fingerprintRequest, fingerprintValue, NO_FINGERPRINT } from "../idempotency/fingerprint.ts";
import { checkKey, parseKey } from "../idempotency/key.ts";
import type { Idempotency } from "../idempotency/options.ts";
import { isSameCounter, type PolicyCheck, toCheck } from "../limits/check.ts";
import { checkCost, type Scope } from "../limits/policy.ts";
import { ANONYMOUS, checkId, GLOBAL, type Subject } from "../stores/keys.ts";
import type { Bytes } from "../support/bytes.ts";
import { refuseUnread } from "./ask.ts";
import type { KeyedBody } from "./keyed-body.ts";
import type { Settings } from "./options.ts";
import type { Passage } from "./passage.ts";

/** What a framework adds for middleware that looks at the request. */
export interface Inspectable<Context> extends Passage<Context> {
  readonly request: Request;
  readonly platform: Platform;
  openBody(): Promise<BodySource>;
  /** Gives the request a body that is read only if somebody asks for it. */
  deferBody(read: () => Promise<Bytes>): void;
  /** Makes a body that has been read readable again. */
  setBody(body: RequestBody, putBack: BodySource["putBack"]): void;
}

export interface Intent<Context> {
  keyed: Keyed | undefined;
  checks: PolicyCheck<Context>[];
}

export async function identify<Context>(
  settings: Settings<Context>,
  passage: Inspectable<Context>,
  body: KeyedBody<Context>,
): Promise<Intent<Context> | Refusal> {
  const { idempotency } = settings;
  const id = await settings.user?.(passage.context);
  const user: Subject | undefined = (id ?? "") === "" ? undefined : { kind: "user", id: checkId("user", id) };
  // Inside another claim there is nothing to add: it has the key that `required` would ask for.
  const takesKey = idempotency?.methods.includes(passage.request.method) && !passage.visit.idempotency;
  if (!idempotency || !takesKey) return { keyed: undefined, checks: await checksOf(settings, passage, user) };

  const uploader = (): string =>
    user
      ? `user ${user.id}`
      : `address ${findClient(peerAddress(passage.request, passage.platform), passage.request.headers, settings.trust)}`;
  try {
    const named = await identifyKey(idempotency, passage, user, () =>
      body.open(idempotency.upload, uploader),
    );
    if (named && "code" in named) return named;
    const checks = await checksOf(settings, passage, user);
    if (!named) return { keyed: undefined, checks };
    const refusal =
      (body.isUnread && (await refuseUnread(settings, passage, named, checks))) || (await body.read());
    if (refusal) return refusal;
    return {
      keyed: { ...named, fingerprint: await fingerprintOf(idempotency, passage, body.whole) },
      checks,
    };
  } catch (error) {
    // A callback has read a body that turned out too large or too slow.
    if (body.refusal) return body.refusal;
    throw error;
  }
}

function fingerprintOf<Context>(
  { fingerprint }: Idempotency<Context>,
  passage: Inspectable<Context>,
  body: RequestBody,
): Promise<string> | string {
  if (fingerprint === false) return NO_FINGERPRINT;
  return fingerprint
    ? Promise.resolve(fingerprint(passage.context)).then(fingerprintValue)
    : fingerprintRequest(passage.request, body, mountPath(passage.platform));
}

async function checksOf<Context>(
  settings: Settings<Context>,
  passage: Inspectable<Context>,
  user: Subject | undefined,
): Promise<PolicyCheck<Context>[]> {
  const checks: PolicyCheck<Context>[] = [];
  for (const limit of await settings.limits(passage.context)) {
    const cost = typeof limit.cost === "number" ? limit.cost : checkCost(await limit.cost(passage.context));
    const counters = limit.counters ?? settings.store(passage.context);
    addCheck(checks, toCheck(counters, subjectOf(limit.scope, user, settings, passage), limit, cost));
  }
  // A counter that middleware further out has charged is charged only what more this one asks.
  for (const { check: earlier } of passage.visit.charged) {
    for (const check of checks)
      if (isSameCounter(earlier, check)) check.cost = Math.max(0, check.cost - earlier.cost);
  }
  return checks;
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

const NO_CALLER = {
  type: "warning",
  code: "no-caller",
  message:
    "edgeward: callers with no user and no client address share one limit. See the user and trustProxy options",
} as const;

const NO_PEER = {
  type: "warning",
  code: "no-caller",
  topic: "no-peer-address",
  message:
    "edgeward: trustProxy lists CIDR ranges, but this server gives no socket address to check against them, so " +
    "callers with no user share one limit. Pass the address as platform.address, or set trustProxy to a number of hops",
} as const;

/** Servers join the values of a repeated header with commas. */
function isRepeated(value: string): boolean {
  const [first, ...others] = value.split(",").map((part) => part.trim());
  return others.length > 0 && others.every((other) => other === first);
}

function subjectOf<Context>(
  scope: Scope,
  user: Subject | undefined,
  settings: Settings<Context>,
  passage: Inspectable<Context>,
): Subject {
  if (scope === "global") return GLOBAL;
  if (scope === "user" && user) return user;
  const peer = peerAddress(passage.request, passage.platform);
  const address = findClient(peer, passage.request.headers, settings.trust);
  if (address) return { kind: "address", id: address };
  passage.emit({ ...(settings.trustsRanges && !peer ? NO_PEER : NO_CALLER) });
  return { kind: "address", id: "unknown" };
}

async function identifyKey<Context>(
  options: Idempotency<Context>,
  passage: Inspectable<Context>,
  user: Subject | undefined,
  openBody: () => Promise<Refusal | undefined>,
): Promise<Omit<Keyed, "fingerprint"> | Refusal | undefined> {
  const { header } = options;
  // A key function may read the body, so the bounds have to come first.
  const refusal = options.key && (await openBody());
  if (refusal) return refusal;

  const value = options.key ? await options.key(passage.context) : passage.request.headers.get(header);
  if (value === undefined || value === null) {
    const detail = `This request needs an idempotency key${options.key ? "" : ` in its ${header} header`}.`;
    return options.required ? { code: "idempotency-key-missing", status: 400, detail } : undefined;
  }
  if (!options.key && (value as string).includes(",") && isRepeated(value as string)) {
    const message =
      `edgeward: a request sent its ${header} header more than once. The joined value is a key of its own, so a ` +
      "retry that sends the header once will run again. Find the client or proxy that repeats it";
    passage.emit({ type: "warning", code: "no-caller", topic: "repeated-key", message });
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
  return (!options.key && (await openBody())) || { owner, key };
}
