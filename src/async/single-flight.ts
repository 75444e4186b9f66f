import { checkNames, optionalFunction, requiredFunction } from "../support/options.ts";
import { type TaskKey, toTaskKey } from "./key.ts";
import { createHeartbeatMonitor, type Heartbeat, startHeartbeat, waitForHandover } from "./shared-work.ts";
import type { Task } from "./task.ts";

export interface FlightOptions {
  /** Ends this caller's wait. The run is aborted once every caller has left. */
  signal?: AbortSignal | undefined;
  /** On Workers, keeps a run that this caller starts alive for the others after its own response. */
  waitUntil?: ((work: Promise<unknown>) => void) | undefined;
}

export type SingleFlight = <Result>(
  key: TaskKey,
  task: Task<Result>,
  options?: FlightOptions,
) => Promise<Result>;

/** How a run ended. `undefined` means that it vanished with its request, and its callers have to start another. */
type FlightResult = { value: unknown } | { error: unknown } | undefined;

interface Flight extends Heartbeat {
  callers: Set<(result: FlightResult) => void>;
  abort(reason: unknown): void;
}

/** Past this many keys in flight, the oldest run stops taking new callers. */
const MAX_KEYS = 10_000;

/**
 * Returns a function under which concurrent calls with one key share one run. The result is not cached afterwards.
 *
 * @example
 * ```ts
 * import { singleFlight } from "edgeward/async";
 *
 * const share = singleFlight();
 * let loads = 0;
 * const load = async () => ++loads;
 * console.log(await Promise.all([share("prices", load), share("prices", load)])); // [1, 1]
 * ```
 */
export function singleFlight(): SingleFlight {
  const flights = new Map<string, Flight>();

  function settle(key: string, flight: Flight, result: FlightResult): void {
    if (flights.get(key) === flight) flights.delete(key);
    for (const handOver of flight.callers) handOver(result);
  }

  function start(key: string, task: Task<unknown>, waitUntil: FlightOptions["waitUntil"]): Flight {
    const controller = new AbortController();
    const flight: Flight = {
      beats: 0,
      callers: new Set(),
      abort(reason) {
        try {
          controller.abort(reason);
        } catch {
          // workerd lets only the request that made a controller use it. The run then ends by itself.
        }
      },
    };
    if (flights.size >= MAX_KEYS) flights.delete(flights.keys().next().value as string);
    flights.set(key, flight);
    const stopHeartbeat = startHeartbeat(flight);
    const run = (async () => task({ signal: controller.signal, attempt: 1 }))()
      .then(
        (value) => settle(key, flight, { value }),
        (error) => settle(key, flight, { error }),
      )
      .finally(stopHeartbeat);
    waitUntil?.(run);
    return flight;
  }

  return async <Result>(given: TaskKey, task: Task<Result>, options: FlightOptions = {}) => {
    const key = toTaskKey(given);
    requiredFunction("task", task);
    checkNames("the call's options", options, ["signal", "waitUntil"]);
    const { signal } = options;
    const waitUntil = optionalFunction("waitUntil", options.waitUntil);
    for (;;) {
      signal?.throwIfAborted();
      const flight = flights.get(key) ?? start(key, task, waitUntil);
      const hasStopped = createHeartbeatMonitor();
      let caller!: (result: FlightResult) => void;
      const result = await waitForHandover<FlightResult>(
        (handOver) => {
          caller = handOver;
          flight.callers.add(caller);
        },
        () => hasStopped(flight) && settle(key, flight, undefined),
        signal,
      ).catch((error): FlightResult => {
        flight.callers.delete(caller);
        if (flight.callers.size === 0) {
          settle(key, flight, undefined);
          flight.abort(error);
        }
        return { error };
      });
      if (result && "error" in result) throw result.error;
      if (result) return result.value as Result;
    }
  };
}
