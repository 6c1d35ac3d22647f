// An MCP server with OAuth, whose refresh tokens are good for one use. It answers GET with 405, and
// names its metadata only in the challenge of a POST. Files in the working folder steer it:
// `expired` ends the access token, `forgotten` the client, and `hold` delays a refresh's answer.

import { existsSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

let base;
let issued = 0;

async function token(form) {
  if (form.get("grant_type") === "refresh_token") {
    if (existsSync("forgotten")) return [401, { error: "invalid_client" }];
    if (form.get("refresh_token") !== `refresh${issued}`) return [400, { error: "invalid_grant" }];
  }
  issued += 1;
  rmSync("expired", { force: true });
  while (existsSync("hold")) {
    writeFileSync("held", "");
    // The pause is long, so that a client that does not wait has gone before the answer.
    await sleep(500);
  }
  return [200, { token_type: "Bearer", access_token: `access${issued}`, refresh_token: `refresh${issued}` }];
}

function mcp({ id, method, params }, authorization) {
  if (existsSync("expired") || authorization !== `Bearer access${issued}`) {
    return [401, {}, { "www-authenticate": `Bearer resource_metadata="${base}/about", scope="read"` }];
  }
  if (id === undefined) return [202];
  if (params?.name === "change") {
    return [403, {}, { "www-authenticate": 'Bearer error="insufficient_scope", scope="write"' }];
  }
  const result = {
    initialize: { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "t", version: "1" } },
    "tools/list": { tools: ["greet", "change"].map((name) => ({ name, inputSchema: { type: "object" } })) },
    "tools/call": { content: [{ type: "text", text: "Hello, Ann!" }] },
  }[method];
  return [200, { jsonrpc: "2.0", id, ...(result ? { result } : { error: { code: -32601, message: "unknown" } }) }];
}

function answer(request, body) {
  const { pathname, searchParams: query } = new URL(request.url, base);
  switch (pathname) {
    case "/about":
      return [200, { resource: `${base}/mcp`, authorization_servers: [`${base}/as`], scopes_supported: ["read", "write"] }];
    case "/.well-known/oauth-authorization-server/as":
      return [200, {
        issuer: `${base}/as`,
        authorization_endpoint: `${base}/as/authorize`,
        token_endpoint: `${base}/as/token`,
        registration_endpoint: `${base}/as/register`,
        response_types_supported: ["code"],
        code_challenge_methods_supported: ["S256"],
      }];
    case "/as/register":
      return [201, { ...JSON.parse(body), client_id: "client" }];
    case "/as/authorize":
      writeFileSync("scopes", query.get("scope"));
      return [302, {}, { location: `${query.get("redirect_uri")}?code=c&state=${query.get("state")}` }];
    case "/as/token":
      return token(new URLSearchParams(body));
    case "/mcp":
      return request.method === "POST" ? mcp(JSON.parse(body), request.headers.authorization) : [405];
    default:
      return [404];
  }
}

const server = createServer(async (request, response) => {
  const [status, body, headers] = await answer(request, await text(request));
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
});
server.listen(0, "127.0.0.1", () => {
  base = `http://127.0.0.1:${server.address().port}`;
  console.log(`${base}/mcp`);
});
