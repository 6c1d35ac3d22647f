// Uses `posse mcp` through the official SDK, and prints what it is told.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command: process.argv[2], args: ["mcp", "--agents"] }));
const { tools } = await client.listTools();
console.log(tools.map((tool) => tool.name).join(" "));
for (const [name, args] of [
  ["window", { command: "tr a-z A-Z" }],
  ["window", { input: "hello\n", wait_for: "HELLO" }],
  ["agents", { action: "spawn", name: "worker", task: "the job" }],
  ["agents", { action: "wait" }],
]) {
  const result = await client.callTool({ name, arguments: args });
  console.log(result.content[0].text);
}
await client.close();
