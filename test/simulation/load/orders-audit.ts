/** Holds the guard to its promises under load, from what handlers, clients and `onEvent` can see. */

/** A response is stored in base64. */
const STORED_BYTES_PER_BYTE = 4 / 3;
/** Room for the scripts' sources and all the small calls. */
const OTHER_BYTES = 500_000;

export function createOrderAudit(world, condition, { limit }) {
  const { name, spell, bytesPerSecond, maxRecordBytes, responseBytes } = condition;
  /** For each buyer, the request whose handler ran. */
  const runs = new Map();
  /** The instances that the store has told that the reader's quota is spent. */
  const informed = new Set();
  const lastAnswers = new Map();
  const isRedisWell = !spell && maxRecordBytes === Infinity;
  let admittedReads = 0;

  const check = (holds, invariant, detail) => world.check(holds, invariant, `${detail}, under ${name}`);

  function checkRead({ process, hadStoreError }, status) {
    if (status === 429 && !hadStoreError) informed.add(process);
    if (status !== 200) return;
    check(!informed.has(process), "a known refusal stands", "the reader was admitted after a 429");
    if (!hadStoreError || isRedisWell) admittedReads++;
    check(admittedReads <= limit, "no limit is exceeded", `the reader was admitted ${admittedReads} times`);
  }

  function checkOrder({ process, user, arrivedAt }, code) {
    const run = runs.get(user);
    const holdsResult = run?.process === process && run.endedAt < arrivedAt;
    check(
      !holdsResult || code !== "idempotency-outcome-unknown",
      "an instance that holds a result never calls it unknown",
      `${user} was told so`,
    );
  }

  return {
    noted({ type, operation, reason }, request = {}) {
      if (type !== "store-error") return;
      request.hadStoreError = true;
      check(
        !isRedisWell,
        "a Redis that answers in time gives no store error",
        `${operation} failed (${reason})`,
      );
    },

    started(request) {
      check(!runs.has(request.user), "no key runs twice", `${request.user}'s ran again`);
      runs.set(request.user, request);
    },

    ended(request) {
      request.endedAt = world.now;
    },

    answered(request, { status, code }) {
      if (request.method === "GET") checkRead(request, status);
      else checkOrder(request, code);
    },

    uploaded(bytes) {
      if (bytesPerSecond === Infinity) return;
      const allowed = runs.size * responseBytes * STORED_BYTES_PER_BYTE + OTHER_BYTES;
      check(bytes <= allowed, "a result is sent about once", `${runs.size} results took ${bytes} bytes`);
    },

    /** A refund is not sent twice, so one that is lost or refused may leave its charge. A late one may not. */
    charged(user, charges) {
      const ran = Number(runs.has(user));
      if (spell && spell.kind !== "late") return;
      check(
        charges === ran,
        "a key is charged only for its run",
        `${user} has ${charges} charges for ${ran} runs`,
      );
    },

    answeredAtLast: (user, answer) => lastAnswers.set(user, answer),

    finish(buyers) {
      const expected = responseBytes > maxRecordBytes ? 410 : 201;
      for (const user of buyers) {
        const { status, code } = lastAnswers.get(user) ?? { code: "no answer" };
        check(status === expected, "every key ends with its result", `${user} got ${code ?? status}`);
      }
    },
  };
}
