import { serveCatalog } from "./server/catalog-thread.ts";

await serveCatalog();
