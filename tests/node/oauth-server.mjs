// Runs the official SDK's example server with OAuth, and prints its address.
//
// The example cannot refresh. With `--refresh`, each access token claims to have expired at once,
// and comes with a refresh token that is good for one use.
import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { DemoInMemoryAuthProvider } from "@modelcontextprotocol/sdk/examples/server/demoInMemoryOAuthProvider.js";
import { InvalidGrantError } from "@modelcontextprotocol/sdk/server/auth/errors.js";
import { reservePort } from "./loopback.mjs";

if (process.argv.includes("--refresh")) {
  const provider = DemoInMemoryAuthProvider.prototype;
  const exchangeCode = provider.exchangeAuthorizationCode;
  const unused = new Map();
  const expired = (tokens) => {
    const refresh_token = randomUUID();
    unused.set(refresh_token, tokens);
    return { ...tokens, refresh_token, expires_in: 0 };
  };
  provider.exchangeAuthorizationCode = async function (...given) {
    return expired(await exchangeCode.apply(this, given));
  };
  provider.exchangeRefreshToken = async function (_client, refreshToken, _scopes, resource) {
    const earlier = unused.get(refreshToken);
    if (!unused.delete(refreshToken) || !this.validateResource(resource)) {
      // A real server takes this for theft, and ends the login.
      this.tokens.clear();
      throw new InvalidGrantError("The refresh token is used up, or for another resource");
    }
    // This gives a second process the time to send the same token.
    await setTimeout(50);
    const access_token = randomUUID();
    this.tokens.set(access_token, this.tokens.get(earlier.access_token));
    return expired({ ...earlier, access_token });
  };
}

process.env.MCP_PORT = await reservePort();
process.env.MCP_AUTH_PORT = await reservePort();
process.argv.push("--oauth", "--oauth-strict");
await import("@modelcontextprotocol/sdk/examples/server/simpleStreamableHttp.js");
process.stdout.write(`http://localhost:${process.env.MCP_PORT}/mcp\n`);
