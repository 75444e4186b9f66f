/** What a seed's Redis and network are like. Each seed has one condition, so that a violation has one cause. */

/** `redisStore`'s default. */
export const STORE_TIMEOUT_MS = 1000;
/** Requests start before this, and faults that pass have passed by then. */
export const BUSY_MS = 20_000;
export const LEASE_MS = 6000;

const HEALTHY = {
  /** The time that a call spends on its way there, and again on its way back. */
  latencyMs: 5,
  bytesPerSecond: Infinity,
  /** The chance that an instance stalls as it makes a call. */
  stallRate: 0,
  /** A script that is given a longer argument than this cannot add data. */
  maxRecordBytes: Infinity,
  responseBytes: 0,
  /** Whether the server takes Upstash's key-locking line. One that refuses it costs a further call. */
  keyLocking: true,
  /** A fault for the calls that start in a span of time. */
  spell: undefined,
};

function spell(world, kind, forMs) {
  const from = world.between(2000, BUSY_MS - forMs);
  return { kind, from, until: from + forMs };
}

const CONDITIONS = {
  stalls: (world) => ({ stallRate: world.pick(0.05, 0.2) }),
  distance: (world) => ({ latencyMs: world.between(150, 400) }),
  "a slow link": (world) => ({
    bytesPerSecond: world.pick(1e6, 2e6),
    responseBytes: world.pick(300_000, 700_000),
  }),
  "late replies": (world) => ({ spell: spell(world, "late", world.between(1000, 8000)) }),
  "an outage": (world) => ({
    spell: spell(world, world.pick("lost", "unreachable"), world.between(5000, 12_000)),
  }),
  "refused writes": (world) => ({ spell: spell(world, "refuse-write", world.between(1000, 4000)) }),
  "a record limit": () => ({ maxRecordBytes: 20_000, responseBytes: 30_000 }),
};

/** The conditions take turns, so that a few seeds cover them all. */
export function chooseCondition(world) {
  const names = Object.keys(CONDITIONS);
  const name = names[world.seed % names.length];
  return { ...HEALTHY, name, keyLocking: world.chance(0.75), ...CONDITIONS[name](world) };
}
