/** Sends a request as alice, prints it with its answer, and checks the answer. */

export interface Call {
  /** With a key it is a POST of `order`. Without one it is a GET. */
  key?: string;
  order?: object;
}

export interface Answer {
  status: number;
  headers: Headers;
  body: string;
}

const PATH = "/api/payments";
const SHOWN_HEADERS = ["Idempotent-Replayed", "Retry-After", "RateLimit"];

export async function send(url: string, { key, order }: Call): Promise<Answer> {
  const response = await fetch(url + PATH, {
    method: key ? "POST" : "GET",
    headers: {
      Authorization: "Bearer demo-alice",
      ...(key && { "Idempotency-Key": key, "Content-Type": "application/json" }),
    },
    body: JSON.stringify(order),
    signal: AbortSignal.timeout(30_000),
  });
  return { status: response.status, headers: response.headers, body: await response.text() };
}

export function print({ key, order }: Call, { status, headers, body }: Answer): void {
  console.log(
    `  > ${key ? `POST ${PATH}  Idempotency-Key: ${key}  ${JSON.stringify(order)}` : `GET ${PATH}`}`,
  );
  const fields = SHOWN_HEADERS.filter((name) => headers.has(name)).map(
    (name) => `${name}: ${headers.get(name)}`,
  );
  console.log(`  < ${[status, ...fields].join("  ")}`);
  if (headers.get("Content-Type") === "application/problem+json") {
    const { code, detail } = JSON.parse(body);
    console.log(`  < ${code}: ${detail}`);
  } else {
    console.log(`  < ${body}`);
  }
}

export function check(isMet: boolean, expectation: string): void {
  if (!isMet) throw new Error(`The demo expected ${expectation}.`);
}

export async function exchange(url: string, call: Call, status: number): Promise<Answer> {
  const answer = await send(url, call);
  print(call, answer);
  check(answer.status === status, `a ${status}, and got a ${answer.status}`);
  return answer;
}
