import { createClient } from "@libsql/client";
import { exercise } from "./client.js";

for (const url of process.env.URLS.split(" ")) await exercise(createClient({ url, intMode: "bigint" }));
