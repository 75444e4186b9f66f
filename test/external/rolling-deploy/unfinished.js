/** Starts a request or a job, prints what its handler was given, and holds the lease until it is killed. */
import { createGuard } from "edgeward";
import { createQueue, redisJobStore } from "edgeward/jobs";
import { redisStore } from "edgeward/redis";

const [settings, work] = process.argv.slice(2);
const connection = JSON.parse(settings);
const lease = "1s";

function hang(given) {
  console.log(`started ${JSON.stringify(given)}`);
  return new Promise((resolve) => setTimeout(resolve, 60_000));
}

if (work === "job") {
  const handler = (payload, { id, attempt }) => hang({ payload, id, attempt });
  createQueue({ store: redisJobStore(connection), name: "reports", lease, handler }).work();
} else {
  const guard = createGuard({
    store: redisStore(connection),
    user: () => "alice",
    idempotency: { lease },
  });
  const request = new Request("http://localhost/pay", {
    method: "POST",
    headers: { "idempotency-key": "k1" },
  });
  await guard(request, (_, { idempotency }) => hang({ downstreamKey: idempotency.downstreamKey("charge") }));
}
