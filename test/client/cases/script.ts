import { createFetch } from "edgeward/client";
import { elapsed } from "../../async/portable/kit.ts";

export const URL = "https://api.test/pay";
export const POST = { method: "POST", body: "order" };

export const reply =
  (status, headers = {}, body = `${status}`) =>
  () =>
    new Response(body, { status, headers });
export const wait = (status, retryAfter) => reply(status, { "retry-after": retryAfter });
export const problem = (body) => reply(500, { "content-type": "application/problem+json" }, body);
export const reset = () => Promise.reject(new TypeError("connection reset"));

/** A response whose body sends `text` and then stalls. */
export function stalling(status, headers = {}, text = "part") {
  const respond = () => {
    const start = (controller) => controller.enqueue(new TextEncoder().encode(text));
    return new Response(new ReadableStream({ start, cancel: () => void respond.cancelled++ }), {
      status,
      headers,
    });
  };
  respond.cancelled = 0;
  return respond;
}

/** A client without jitter, whose server gives these answers in turn and then repeats the last. */
export function scripted(answers, options = {}) {
  const sent = [];
  const fetch = createFetch({
    backoff: { jitter: "none" },
    random: () => 0,
    async fetch(input, init) {
      const request = new Request(input, { ...init, signal: null });
      const { headers } = request;
      const attempt = { at: elapsed(), headers, key: headers.get("idempotency-key"), signal: init.signal };
      const answer = answers[Math.min(sent.push(attempt), answers.length) - 1];
      attempt.body = new TextDecoder().decode(await request.arrayBuffer());
      return answer();
    },
    ...options,
  });
  return {
    fetch,
    sent,
    each: (field) => sent.map((attempt) => attempt[field]),
    /** Makes a call and reads its body. */
    async status(init?, input = URL) {
      const response = await fetch(input, init);
      await response.arrayBuffer();
      return response.status;
    },
  };
}
