import { createApi } from "./routes.ts";

export default () => createApi(() => []);
