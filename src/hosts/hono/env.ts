// biome-ignore lint/suspicious/noExplicitAny: Hono's own default, which lets `c.get` and `c.env` take any name
export type AnyEnv = any;
