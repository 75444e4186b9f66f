/** Claims and results in process. The rules mirror redis/records.lua.ts; one contract suite runs on both. */
import { BoundedMap } from "../../support/bounded-map.ts";
import { StoreError } from "../call-scope.ts";
import { type Claim, markerKey, type RecordView, type Resolution, type Verdict } from "../store.ts";
import { ExpiringMap } from "./expiring-map.ts";

/** The token that a rerun took over from, and when the claim's checks were charged. */
type Origin = { previousToken: string; chargedAt: number };

type MemoryRecord = { token: string; fingerprint: string; attempt: number } & (
  | ({ state: "running"; leaseEndsAt: number; expiresAt: number } & Origin)
  | { state: "finished"; payload: string }
);

export interface Bounds {
  maxRecords: number;
  maxBytes: number;
}

export class MemoryRecords {
  readonly records = new ExpiringMap<MemoryRecord>();
  /** When each released token may claim again. In process no call is delayed, so these can be forgotten. */
  readonly #markers = new BoundedMap<number>(10_000);
  readonly #bounds: Bounds;

  constructor(bounds: Bounds) {
    this.#bounds = bounds;
  }

  /** What the record says to a claim, and `take` if the key is there for the taking. */
  examine(
    token: string,
    claim: Claim,
    now: number,
  ): { verdict: Verdict; take?: (chargedAt: number) => void; chargedAt?: number } {
    if (this.#isReleased(token, claim, now)) return { verdict: { kind: "released" } };
    const record = this.records.get(claim.key, now);
    if (record) {
      const { fingerprint, attempt } = record;
      if (fingerprint !== claim.fingerprint) return { verdict: { kind: "mismatch", fingerprint } };
      if (record.state === "finished") return { verdict: { kind: "finished", payload: record.payload } };
      if (record.token === token)
        return { verdict: { kind: "admitted", attempt }, chargedAt: record.chargedAt };
      if (record.leaseEndsAt > now) return { verdict: { kind: "running" } };
      if (!claim.rerun) return { verdict: { kind: "abandoned" } };
    } else {
      this.#requireRoom(now);
    }
    const attempt = (record?.attempt ?? 0) + 1;
    return {
      verdict: { kind: "admitted", attempt },
      take: (chargedAt) =>
        this.#lease(
          token,
          claim,
          attempt,
          { previousToken: record?.token ?? "", chargedAt },
          claim.leaseMs,
          now,
        ),
    };
  }

  renew(token: string, claim: Claim, extraMs: number, now: number): boolean {
    const record = this.records.get(claim.key, now);
    if (this.#isReleased(token, claim, now) || (record && record.token !== token)) return false;
    if (record?.state === "running")
      this.#lease(token, claim, record.attempt, record, claim.leaseMs + extraMs, now);
    return true;
  }

  settle(token: string, claim: Claim, attempt: number, payload: string, now: number): boolean {
    const record = this.records.get(claim.key, now);
    if (record && record.token !== token) return false;
    if (record?.state !== "finished") {
      const { key, fingerprint, ttlMs } = claim;
      this.#finish(key, { state: "finished", token, fingerprint, attempt, payload }, now + ttlMs);
    }
    return true;
  }

  release(token: string, claim: Claim, now: number): number | undefined {
    this.#markers.set(markerKey(claim, token), now + claim.leaseMs);
    const record = this.records.get(claim.key, now);
    if (record?.token !== token || record.state !== "running") return undefined;
    if (record.attempt === 1) {
      this.records.delete(claim.key);
    } else {
      const restored = {
        token: record.previousToken,
        previousToken: "",
        chargedAt: 0,
        attempt: record.attempt - 1,
      };
      this.records.set(claim.key, { ...record, ...restored, leaseEndsAt: 0 }, record.expiresAt);
    }
    return record.chargedAt;
  }

  inspect(key: string, resolution: Resolution | undefined, now: number): RecordView {
    const record = this.records.get(key, now);
    if (!record) return { state: "absent", fingerprint: "", attempt: 0, payload: "" };
    const { fingerprint, attempt } = record;
    const state = record.state === "running" && record.leaseEndsAt <= now ? "abandoned" : record.state;
    if (resolution?.from.includes(state)) {
      const { payload, ttlMs } = resolution;
      if (payload === undefined) this.records.delete(key);
      else this.#finish(key, { state: "finished", token: "", fingerprint, attempt, payload }, now + ttlMs);
    }
    return { state, fingerprint, attempt, payload: record.state === "finished" ? record.payload : "" };
  }

  #isReleased(token: string, claim: Claim, now: number): boolean {
    return (this.#markers.get(markerKey(claim, token)) ?? 0) > now;
  }

  #requireRoom(now: number): void {
    const { records } = this;
    const { maxRecords, maxBytes } = this.#bounds;
    if (records.makeRoom(now, () => records.size < maxRecords && records.weight < maxBytes)) return;
    throw new StoreError("full", `the memory store is full (maxRecords ${maxRecords}, maxBytes ${maxBytes})`);
  }

  #lease(
    token: string,
    claim: Claim,
    attempt: number,
    { previousToken, chargedAt }: Origin,
    leaseMs: number,
    now: number,
  ): void {
    const { key, fingerprint } = claim;
    const expiresAt = now + Math.max(claim.ttlMs, leaseMs);
    const leaseEndsAt = now + leaseMs;
    this.records.set(
      key,
      { state: "running", token, fingerprint, attempt, leaseEndsAt, expiresAt, previousToken, chargedAt },
      expiresAt,
    );
  }

  #finish(key: string, record: MemoryRecord & { state: "finished" }, expiresAt: number): void {
    this.records.set(key, record, expiresAt, record.payload.length);
  }
}
