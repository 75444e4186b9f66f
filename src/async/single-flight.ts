import { checkNames, optionalFunction, requiredFunction } from "../support/options.ts";
import { type Key, toKey } from "./key.ts";
import { beat, type Pulse, waitForHandover, watchPulses } from "./shared-work.ts";
import type { Task } from "./task.ts";

export interface FlightOptions {
  /** Ends this caller's wait. The run is aborted once every caller has left. */
  signal?: AbortSignal | undefined;
  /** On Workers, keeps a run that this caller starts alive for the others after its own response. */
  waitUntil?: ((work: Promise<unknown>) => void) | undefined;
}

export type SingleFlight = <Result>(key: Key, task: Task<Result>, options?: FlightOptions) => Promise<Result>;

/** Nothing, if the run vanished with its request. */
type Ending = { value: unknown } | { error: unknown } | undefined;

interface Flight extends Pulse {
  callers: Set<(ending: Ending) => void>;
  abort(reason: unknown): void;
}

/** Past this many keys in flight, the oldest run stops taking new callers. */
const MAX_KEYS = 10_000;

/** Gives a function under which concurrent calls with one key share one run. Nothing is cached after it. */
export function singleFlight(): SingleFlight {
  const flights = new Map<string, Flight>();

  function land(key: string, flight: Flight, ending: Ending): void {
    if (flights.get(key) === flight) flights.delete(key);
    for (const handOver of flight.callers) handOver(ending);
  }

  function launch(key: string, task: Task<unknown>, waitUntil: FlightOptions["waitUntil"]): Flight {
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
    const stopBeating = beat(flight);
    const run = (async () => task({ signal: controller.signal, attempt: 1 }))()
      .then(
        (value) => land(key, flight, { value }),
        (error) => land(key, flight, { error }),
      )
      .finally(stopBeating);
    waitUntil?.(run);
    return flight;
  }

  return async <Result>(given: Key, task: Task<Result>, options: FlightOptions = {}) => {
    const key = toKey(given);
    requiredFunction("task", task);
    checkNames("the call's options", options, ["signal", "waitUntil"]);
    const { signal } = options;
    const waitUntil = optionalFunction("waitUntil", options.waitUntil);
    for (;;) {
      signal?.throwIfAborted();
      const flight = flights.get(key) ?? launch(key, task, waitUntil);
      const hasStopped = watchPulses();
      let caller!: (ending: Ending) => void;
      const ending = await waitForHandover<Ending>(
        (handOver) => {
          caller = handOver;
          flight.callers.add(caller);
        },
        () => hasStopped(flight) && land(key, flight, undefined),
        signal,
      ).catch((error): Ending => {
        flight.callers.delete(caller);
        if (flight.callers.size === 0) {
          land(key, flight, undefined);
          flight.abort(error);
        }
        return { error };
      });
      if (ending && "error" in ending) throw ending.error;
      if (ending) return ending.value as Result;
    }
  };
}
