/**
 * The promises of `Store`, as cases that any test runner can run on any store. It needs Web APIs only.
 *
 * No case depends on speed. What must last is given minutes, what must end is given milliseconds, and a case that
 * waits asks the store's own clock whether the time has passed.
 */
import { LOOK } from "../../../src/idempotency/record.ts";
import type { Store } from "../../../src/stores/store.ts";
import { checkNames, flag, requiredFunction } from "../../../src/support/options.ts";
import { AMENDMENTS } from "./amendments.ts";
import { BATCHES } from "./batches.ts";
import { BLOCKS } from "./blocks.ts";
import { CLAIMS } from "./claims.ts";
import { EXPIRY } from "./expiry.ts";
import { LIMITS } from "./limits.ts";
import { LISTING } from "./listing.ts";
import { PARTITIONS } from "./partitions.ts";
import { PERIODS } from "./periods.ts";
import { PERMITS } from "./permits.ts";
import { RACES } from "./races.ts";
import { RECOVERY } from "./recovery.ts";
import { REFUNDS } from "./refunds.ts";
import { type Cases, runTrial, type Trial } from "./trial.ts";

export interface ConformanceCase {
  /** A group and a promise, such as `"claims: a key goes to its first caller, and the result to later ones"`. */
  name: string;
  /** Rejects if the store breaks the promise, with what was expected and the calls that led there. */
  run(): Promise<void>;
}

export interface ConformanceOptions {
  /** Set it to `false` for a store that has no `amend`. The cases that need one are then left out. Default `true`. */
  amend?: boolean | undefined;
  /** The same for a store whose `inspect` ignores `reportsOwner`, as one written for version 0.1.0 does. */
  recovery?: boolean | undefined;
  /** The same for a store that has no `list`. */
  list?: boolean | undefined;
}

const GROUPS = {
  claims: CLAIMS,
  expiry: EXPIRY,
  limits: LIMITS,
  permits: PERMITS,
  refunds: REFUNDS,
  partitions: PARTITIONS,
  atomicity: RACES,
  batches: BATCHES,
};

/** Something that a store may go without, and the groups of cases that need it. */
interface Capability {
  name: string;
  neededBy: string;
  isIn(trial: Trial): boolean | Promise<boolean>;
  groups: Record<string, Cases>;
  /** The group of the one case that takes their place. */
  groupIfAbsent: string;
}

const CAPABILITIES: Record<keyof ConformanceOptions, Capability> = {
  amend: {
    name: "amend",
    neededBy: "periods, blocks and setCost",
    isIn: ({ store }) => !!store.amend,
    groups: { periods: PERIODS, blocks: BLOCKS, amendments: AMENDMENTS },
    groupIfAbsent: "amendments",
  },
  recovery: {
    name: "owner in the reply of inspect",
    neededBy: "onAbandoned functions, handles and labels",
    isIn: async (trial) => !!(await trial.inspect(LOOK)).owner,
    groups: { recovery: RECOVERY },
    groupIfAbsent: "recovery",
  },
  list: {
    name: "list",
    neededBy: "listings",
    isIn: ({ store }) => !!store.list,
    groups: { listing: LISTING },
    groupIfAbsent: "listing",
  },
};

type Group = [name: string, cases: Cases];

/** These fail on a store that lacks the capability, so that a wrapper which drops it by mistake cannot pass. */
function requiring(option: string, { name, neededBy, isIn, groups }: Capability): Group[] {
  const checked = ([promise, steps]: [string, Cases[string]]): [string, Cases[string]] => [
    promise,
    async (trial) => {
      if (!(await isIn(trial)))
        throw new Error(
          `The store has no ${name}, which ${neededBy} need. Add it, or give storeConformance { ${option}: false }.`,
        );
      await steps(trial);
    },
  ];
  return Object.entries(groups).map(([group, cases]) => [
    group,
    Object.fromEntries(Object.entries(cases).map(checked)),
  ]);
}

function excusing(option: string, { name, neededBy, isIn, groupIfAbsent }: Capability): Group[] {
  async function checkAbsent(trial: Trial): Promise<void> {
    if (await isIn(trial))
      throw new Error(
        `The store has ${name}, so edgeward will use it. Leave out { ${option}: false } to test it.`,
      );
  }
  return [[groupIfAbsent, { [`the store has no ${name}, so ${neededBy} are not tested`]: checkAbsent }]];
}

/**
 * Lists the cases that a store must pass. Each calls `makeStore` once and uses random keys of its own, so the cases
 * can share a store or a database, and run in any order. They need real timers.
 *
 * @example
 * ```ts
 * import { test } from "node:test";
 * import { memoryStore } from "edgeward";
 * import { storeConformance } from "edgeward/testing";
 *
 * for (const { name, run } of storeConformance(() => memoryStore())) test(name, run);
 * ```
 */
export function storeConformance(
  makeStore: () => Store | Promise<Store>,
  options: ConformanceOptions = {},
): ConformanceCase[] {
  requiredFunction("makeStore", makeStore);
  checkNames("storeConformance's options", options, Object.keys(CAPABILITIES));
  const optional = Object.entries(CAPABILITIES).flatMap(([option, capability]) => {
    const isTested = flag(option, options[option as keyof ConformanceOptions] ?? true);
    return (isTested ? requiring : excusing)(option, capability);
  });
  return [...Object.entries(GROUPS), ...optional].flatMap(([group, cases]) =>
    Object.entries(cases).map(([promise, steps]) => ({
      name: `${group}: ${promise}`,
      run: async () => runTrial(await makeStore(), steps),
    })),
  );
}
