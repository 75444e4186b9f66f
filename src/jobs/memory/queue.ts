import { ExpiringMap } from "../../stores/memory/expiring-map.ts";
import { StoreError } from "../../stores/store-error.ts";
import { encodeUtf8 } from "../../support/bytes.ts";
import { deadRecordBytes } from "../dead-page.ts";
import {
  type ClaimedBatch,
  type DeadRecord,
  type EnqueueResult,
  type JobAttempt,
  type JobClaimRequest,
  type JobCounts,
  type JobOutcome,
  type JobRecord,
  LEASE_ENDED,
  MAX_BATCH,
  type NewJob,
  RECEIPT_MS,
  REPLY_CUTOFF_BYTES,
} from "../store.ts";
import { Schedule } from "./schedule.ts";

interface MemoryJob extends JobRecord, JobAttempt {
  payload: string;
  /** The end of its lease while it runs, and the time of its death once it is dead. */
  at: number;
}

/** About what a result costs beside its text. */
const RESULT_OVERHEAD = 256;

/** One queue in memory. It follows the Redis scripts step by step. */
export class MemoryQueue {
  readonly #jobs = new Map<string, MemoryJob>();
  readonly #due = new Schedule<MemoryJob>();
  readonly #running = new Set<MemoryJob>();
  /** Oldest first. */
  readonly #dead: MemoryJob[] = [];
  readonly #unfinished = new Map<string, number>();
  readonly #results = new ExpiringMap<MemoryJob>();
  readonly #receipts = new ExpiringMap<unknown>();
  readonly #maxBytes: number;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  enqueue(request: NewJob, now: number): EnqueueResult {
    const { id, owner, payload } = request;
    return this.#withReceipt(request.token, now, () => {
      if (this.#find(id, now)) return "accepted";
      if ((this.#unfinished.get(owner) ?? 0) >= request.maxPerUser) return "too-many-jobs";
      if (this.#due.size + this.#running.size >= request.maxBacklog) return "queue-full";
      if (!this.#results.makeRoom(now, () => this.#results.weight < this.#maxBytes))
        throw new StoreError("full", "the memory store is full of results. See maxBytes and resultTtl");
      this.#addQueued({ id, owner, payload }, now + request.delayMs);
      return "accepted";
    });
  }

  claim(request: JobClaimRequest, now: number): ClaimedBatch {
    const { token, leaseMs } = request;
    const batch = this.#withReceipt(token, now, () => this.#take(request, now));
    const jobs = batch.jobs
      .filter(({ id }) => this.renew({ id, token, progress: "", revision: 0 }, leaseMs, now))
      .map((job) => ({ ...job, payload: (this.#jobs.get(job.id) as MemoryJob).payload }));
    return { ...batch, jobs };
  }

  renew({ id, token, progress, revision }: JobAttempt, leaseMs: number, now: number): boolean {
    const job = this.#jobs.get(id);
    if (job?.state !== "running" || job.token !== token || job.at <= now) return false;
    job.at = Math.max(job.at, now + leaseMs);
    if (job.revision < revision) Object.assign(job, { progress, revision });
    return true;
  }

  settle({ id, token, progress }: JobAttempt, outcome: JobOutcome, now: number): boolean {
    const job = this.#find(id, now);
    if (job?.token !== token) return false;
    if (job.state !== "running") return true;
    job.state = outcome.state;
    job.progress = progress;
    job.outcome = outcome.state === "done" ? outcome.result : outcome.error;
    if (outcome.state === "done") {
      const weight = job.outcome.length + progress.length + RESULT_OVERHEAD;
      this.#results.set(id, { ...job, payload: "" }, now + outcome.ttlMs, weight);
      this.#jobs.delete(id);
      this.#finish(job);
    } else if (outcome.state === "queued") {
      this.#running.delete(job);
      this.#due.add(job, now + outcome.delayMs);
    } else {
      this.#bury(job, now, outcome.maxDead);
    }
    return true;
  }

  inspect(id: string, now: number): JobRecord | "absent" {
    const job = this.#find(id, now);
    if (!job) return "absent";
    const { state, attempts, owner, progress, outcome } = job;
    return { state, attempts, owner, progress, outcome };
  }

  counts(now: number): JobCounts {
    const queued = this.#due.countDue(now);
    return {
      queued,
      delayed: this.#due.size - queued,
      running: this.#running.size,
      dead: this.#dead.length,
      oldestAgeMs: Math.max(0, now - this.#due.firstDueAt),
    };
  }

  listDead(offset: number, limit: number): DeadRecord[] {
    const records: DeadRecord[] = [];
    let replyBytes = 0;
    for (const job of this.#dead.toReversed().slice(offset, offset + limit)) {
      const { id, attempts, outcome: error, payload, at: diedAt } = job;
      const record = { id, attempts, error, payload, diedAt };
      records.push(record);
      replyBytes += deadRecordBytes(record);
      if (replyBytes >= REPLY_CUTOFF_BYTES) break;
    }
    return records;
  }

  redrive(id: string, token: string, now: number): boolean {
    return this.#withReceipt(token, now, () => {
      const job = this.#jobs.get(id);
      if (job?.state !== "dead") return false;
      this.#dead.splice(this.#dead.indexOf(job), 1);
      this.#addQueued(job, now);
      return true;
    });
  }

  /** The batch is kept as a receipt, so its payloads are left out. */
  #take(request: JobClaimRequest, now: number): ClaimedBatch {
    const { token, leaseMs, maxAttempts, maxDead } = request;
    const leases = [...this.#running].sort((a, b) => a.at - b.at || (a.id < b.id ? -1 : 1));
    let room = Math.min(request.maxJobs, request.concurrency - leases.filter(({ at }) => at > now).length);
    const batch: ClaimedBatch = { jobs: [], buried: [], nextInMs: Infinity };
    let payloadBytes = 0;

    const take = (job: MemoryJob, isSuspect: boolean): void => {
      Object.assign(job, { state: "running", token, progress: "", revision: 0, at: now + leaseMs });
      this.#running.add(job);
      batch.jobs.push({ id: job.id, attempt: ++job.attempts, payload: "", isSuspect });
      payloadBytes += encodeUtf8(job.payload).length;
      if (payloadBytes >= REPLY_CUTOFF_BYTES) {
        room = batch.jobs.length;
        batch.nextInMs = 0;
      }
    };

    for (const job of leases.slice(0, MAX_BATCH)) {
      if (job.at > now) {
        batch.nextInMs = Math.min(batch.nextInMs, job.at - now);
      } else if (job.attempts >= maxAttempts) {
        this.#bury(Object.assign(job, { token: "", outcome: LEASE_ENDED }), now, maxDead);
        batch.buried.push({ id: job.id, attempt: job.attempts });
        batch.nextInMs = 0;
      } else {
        const isSuspect = job.attempts > 1 || job.attempts + 1 === maxAttempts;
        const canRunAlone = request.takesSuspect && batch.jobs.length === 0;
        if (batch.jobs.length < room && (canRunAlone || !isSuspect)) {
          job.outcome = LEASE_ENDED;
          take(job, isSuspect);
        }
        // A worker that went on taking other jobs would never be free to run the suspect alone.
        if (isSuspect) room = batch.jobs.length;
      }
    }
    while (batch.jobs.length < room && this.#due.firstDueAt <= now) take(this.#due.takeFirst(), false);
    if (this.#due.firstDueAt > now) batch.nextInMs = Math.min(batch.nextInMs, this.#due.firstDueAt - now);
    return batch;
  }

  #withReceipt<Answer>(token: string, now: number, act: () => Answer): Answer {
    this.#receipts.makeRoom(now, () => true);
    const known = this.#receipts.get(token, now);
    if (known !== undefined) return known as Answer;
    const answer = act();
    this.#receipts.set(token, answer, now + RECEIPT_MS);
    return answer;
  }

  #find(id: string, now: number): MemoryJob | undefined {
    return this.#jobs.get(id) ?? this.#results.get(id, now);
  }

  #addQueued({ id, owner, payload }: Pick<MemoryJob, "id" | "owner" | "payload">, dueAt: number): void {
    const blank = { attempts: 0, token: "", progress: "", revision: 0, outcome: "", at: 0 };
    const job: MemoryJob = { id, owner, payload, state: "queued", ...blank };
    this.#jobs.set(id, job);
    this.#due.add(job, dueAt);
    this.#countFor(owner, 1);
  }

  #countFor(owner: string, change: number): void {
    const count = (this.#unfinished.get(owner) ?? 0) + change;
    if (owner && count > 0) this.#unfinished.set(owner, count);
    else this.#unfinished.delete(owner);
  }

  #finish(job: MemoryJob): void {
    this.#running.delete(job);
    this.#countFor(job.owner, -1);
  }

  #bury(job: MemoryJob, now: number, maxDead: number): void {
    job.state = "dead";
    job.at = Math.max(now, (this.#dead.at(-1)?.at ?? -1) + 1);
    this.#finish(job);
    const excess = this.#dead.push(job) - maxDead;
    for (const { id } of this.#dead.splice(0, excess)) this.#jobs.delete(id);
  }
}
