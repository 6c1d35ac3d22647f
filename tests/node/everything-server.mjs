// Runs the reference "everything" server over HTTP, and prints its address.
import { reservePort } from "./loopback.mjs";

process.env.PORT = await reservePort();
await import("@modelcontextprotocol/server-everything/dist/transports/streamableHttp.js");
process.stdout.write(`http://127.0.0.1:${process.env.PORT}/mcp\n`);
