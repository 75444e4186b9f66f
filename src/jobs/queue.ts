import { type CallScope, reportFailure } from "../stores/call-scope.ts";
import { checkId } from "../stores/keys.ts";
import { newBudget } from "../stores/resilience/budget.ts";
import { isMisuse } from "../stores/store-error.ts";
import { digestOf } from "../support/digest.ts";
import { MAX_STORED_MS, toMs } from "../support/duration.ts";
import { EdgewardError, ignore } from "../support/errors.ts";
import { checkNames, optionalFunction, requiredFunction, wholeNumber } from "../support/options.ts";
import { readDeadPage } from "./dead-page.ts";
import { drain } from "./drain.ts";
import { JobRefusedError } from "./errors.ts";
import { fromJson, toJson, unreadable } from "./json.ts";
import { type QueueOptions, toQueueSettings, type WorkerSettings } from "./options.ts";
import { checkJobStore, type JobRecord, type JobStore, MAX_VALUE_BYTES } from "./store.ts";
import type { JobStatus, JobUser, Queue } from "./types.ts";
import { work } from "./work.ts";

function isJobId(id: unknown): boolean {
  return typeof id === "string" && /^[0-9a-f]{32}$/.test(id);
}

function ownerOf(user: JobUser): string {
  return (user ?? "") === "" ? "" : digestOf("user", checkId("user", user)).slice(0, 32);
}

function toStatus<Result>({ state, attempts, progress, outcome }: JobRecord): JobStatus<Result> {
  const result = state === "done" ? (fromJson(outcome) as Result) : undefined;
  const error = (state !== "done" && outcome) || undefined;
  return { state, attempts, progress: fromJson(progress), result, error };
}

/** A queue that runs each job at least once. Making one does no I/O and starts nothing. */
export function createQueue<Payload = unknown, Result = unknown, Env = unknown>(
  options: QueueOptions<Payload, Result, Env>,
): Queue<Payload, Result, Env> {
  const settings = toQueueSettings(options);
  const { name, maxBacklog, maxPerUser, emit } = settings;
  const handler = optionalFunction("handler", options.handler) as WorkerSettings["handler"] | undefined;
  const source = options.store;
  const listeners = new Set<() => void>();
  let madeStore = typeof source === "function" ? undefined : checkJobStore(source);
  let binding: { env: Env } | undefined;

  function store(): JobStore {
    if (!madeStore && binding && typeof source === "function") madeStore = checkJobStore(source(binding.env));
    if (madeStore) return madeStore;
    const advice = "Pass it to worker(app, { queues }), or call its bind(env)";
    throw new EdgewardError("queue-unbound", `edgeward: the queue ${name} has no bindings yet. ${advice}`);
  }

  async function call<Answer>(
    operation: string,
    send: (scope: CallScope) => Promise<Answer>,
  ): Promise<Answer> {
    const scope = { budget: newBudget(), emit, waitUntil: ignore };
    try {
      return await send(scope);
    } catch (error) {
      throw isMisuse(error) ? error : reportFailure(scope, operation, error);
    }
  }

  function onEnqueue(listener: () => void): () => void {
    listeners.add(requiredFunction("listener", listener));
    return () => void listeners.delete(listener);
  }

  function workerSettings(): WorkerSettings {
    return {
      ...settings,
      handler: requiredFunction("the handler of a queue that runs jobs", handler),
      store: store(),
      env: binding?.env,
      onEnqueue,
    };
  }

  return {
    name,
    hasHandler: handler !== undefined,
    onEnqueue,
    drain: async (limits) => drain(workerSettings(), limits),
    work: (limits) => work(workerSettings(), limits),
    counts: () => call("counts", (scope) => store().counts(name, scope)),

    bind(env) {
      binding = { env };
    },

    async enqueue(value, enqueueOptions = {}) {
      checkNames("enqueue's options", enqueueOptions, ["id", "user", "delay"]);
      const owner = ownerOf(enqueueOptions.user);
      const delayMs = toMs("delay", enqueueOptions.delay ?? 0, 0, MAX_STORED_MS);
      const token = crypto.randomUUID();
      // Stored jobs are found by this digest, so its derivation never changes.
      const given = enqueueOptions.id === undefined ? token : checkId("id", enqueueOptions.id);
      const id = digestOf("job", store().prefix, name, owner, given).slice(0, 32);
      const payload = toJson("payload", value, MAX_VALUE_BYTES);
      if (payload === undefined) throw new JobRefusedError("payload-too-large");

      const job = { token, id, owner, payload, delayMs, maxBacklog, maxPerUser };
      const answer = await call("enqueue", (scope) => store().enqueue(name, job, scope));
      if (answer !== "accepted") throw new JobRefusedError(answer);
      for (const listener of [...listeners]) listener();
      return { id };
    },

    async status(id, caller) {
      if (caller !== undefined) checkNames("status's options", caller, ["user"]);
      const owner = caller && ownerOf(caller.user);
      if (!isJobId(id) || owner === "") return undefined;
      const record = await call("status", (scope) => store().inspect(name, id, scope));
      if (record === "unreadable") throw unreadable();
      return record === "absent" || (owner && record.owner !== owner) ? undefined : toStatus(record);
    },

    async dead(page = {}) {
      checkNames("dead's options", page, ["offset", "limit"]);
      const offset = wholeNumber("offset", page.offset ?? 0, 0, 100_000);
      const limit = wholeNumber("limit", page.limit ?? 20, 1, 50);
      const records = await call("dead", (scope) => readDeadPage(store(), name, { offset, limit }, scope));
      return records.map((record) => ({ ...record, payload: fromJson(record.payload) as Payload }));
    },

    async redrive(id) {
      const token = crypto.randomUUID();
      const isQueued =
        isJobId(id) && (await call("redrive", (scope) => store().redrive(name, id, token, scope)));
      if (isQueued) for (const listener of [...listeners]) listener();
      return isQueued;
    },
  };
}
