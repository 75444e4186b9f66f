/** The first step: who is calling, under which key, and against which counters. */
import type { Refusal } from "../http/problem.ts";
import type { Keyed } from "../idempotency/claim.ts";
import { fingerprintRequest, fingerprintValue, NO_FINGERPRINT } from "../idempotency/fingerprint.ts";
import { writeLabel } from "../idempotency/label.ts";
import type { Idempotency } from "../idempotency/options.ts";
import { Upload } from "../idempotency/upload.ts";
import { isPermit } from "../limits/algorithms/algorithm.ts";
import type { PolicyCheck } from "../limits/check.ts";
import { optionalSubject, type Subject } from "../stores/keys.ts";
import { refuseUnread } from "./admit.ts";
import { checksOf, clientAddress } from "./checks.ts";
import type { HostRequest } from "./host.ts";
import { joinClaim } from "./inner-claim.ts";
import { readKey } from "./key.ts";
import type { GuardFrame } from "./options.ts";
import { dependsOnResponse } from "./recount.ts";

/** What a request asks for. */
export interface Intent<Context> {
  kind: "intent";
  checks: PolicyCheck<Context>[];
  keyed: Keyed | undefined;
  /** The body, if the guard may have taken it. It is handed over to the application once the request is decided. */
  upload: Upload | undefined;
  /** Whether anything is left to do after the handler: a result to store, a permit to free or a count to revise. */
  needsSettling: boolean;
  isHead: boolean;
}

export interface Refusing {
  kind: "refused";
  refusal: Refusal;
}

export async function identify<Context>(
  frame: GuardFrame<Context>,
  request: HostRequest,
): Promise<Intent<Context> | Refusing> {
  const { settings, shared } = frame;
  const { idempotency } = settings;
  const user = optionalSubject("user", "user", await settings.user?.(frame.host.context));
  const joining = idempotency && joinClaim(frame, idempotency);
  const refusal = joining && (await joining);
  if (refusal) return { kind: "refused", refusal };
  // Inside another claim there is no key to read: that has the one which `required` would ask for.
  if (!idempotency?.methods.includes(request.method) || shared.state.idempotency)
    return toIntent(request, await checksOf(frame, request, user));

  const upload = new Upload(idempotency.upload, {
    openBody: () => request.openBody(),
    name: () => (user ? `user ${user.id}` : `address ${clientAddress(frame, request)}`),
    signal: () => shared.deadline.signal,
    keepAlive: () => frame.keepAlive(),
  });
  try {
    const found = await identifyKeyed(frame, request, idempotency, user, upload);
    if (!("code" in found)) return found;
    upload.handOver();
    return { kind: "refused", refusal: found };
  } catch (error) {
    upload.handOver();
    // A callback has read a body that turned out too large or too slow.
    if (upload.refusal) return { kind: "refused", refusal: upload.refusal };
    throw error;
  }
}

async function identifyKeyed<Context>(
  frame: GuardFrame<Context>,
  request: HostRequest,
  options: Idempotency<Context>,
  user: Subject | undefined,
  upload: Upload,
): Promise<Intent<Context> | Refusal> {
  // A key function may read the body, so the body's bounds have to come first.
  if (options.key) await upload.open();
  if (upload.refusal) return upload.refusal;
  const given = options.key ? await options.key(frame.host.context) : request.headers.get(options.header);
  const named = readKey(frame, options, user, given);
  if (named && "code" in named) return named;
  if (named && !options.key) await upload.open();
  if (upload.refusal) return upload.refusal;

  const checks = await checksOf(frame, request, user);
  if (!named) return (await upload.checkSize()) ?? toIntent(request, checks, undefined, upload);
  const overLimit = upload.isUnread && (await refuseUnread(frame, checks, named));
  if (overLimit) return overLimit;
  const body = upload.body ?? (await upload.read());
  if ("code" in body) return body;

  if (options.fingerprint === undefined && request.lostBodyError) throw request.lostBodyError;
  let fingerprint = NO_FINGERPRINT;
  if (options.fingerprint)
    fingerprint = await fingerprintValue(await options.fingerprint(frame.host.context));
  else if (options.fingerprint !== false)
    fingerprint = await fingerprintRequest(request, body, request.mountPath);
  const label = options.terms.findable
    ? writeLabel(named, request.method, request.mountPath + new URL(request.url).pathname)
    : undefined;
  return toIntent(request, checks, { owner: named.owner, key: named.key, fingerprint, label }, upload);
}

function toIntent<Context>(
  { method }: HostRequest,
  checks: PolicyCheck<Context>[],
  keyed?: Keyed,
  upload?: Upload,
): Intent<Context> {
  const needsSettling = !!keyed || checks.some((check) => isPermit(check) || dependsOnResponse(check));
  return { kind: "intent", checks, keyed, upload, needsSettling, isHead: method === "HEAD" };
}
