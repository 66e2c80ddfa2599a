// oidc-provider, beside an MCP server that takes its tokens: provider.mjs FOLDER (bearer | dpop), with the port in PORT.
// FOLDER has the packages. The person agrees to everything, and the tool `grants` tells what was granted.
import { createHash, randomBytes } from "node:crypto";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { json } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const [folder, binding] = process.argv.slice(2);
const load = (name) => import(pathToFileURL(createRequire(`${folder}/`).resolve(name)));
const [{ Provider, errors }, jose] = await Promise.all([load("oidc-provider"), load("jose")]);
const origin = `http://127.0.0.1:${process.env.PORT}`;
const resource = `${origin}/mcp`;
const grants = [];

const provider = new Provider(origin, {
  scopes: ["openid", "offline_access", "books"],
  rotateRefreshToken: true,
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    deviceFlow: { enabled: true },
    revocation: { enabled: true },
    dPoP: { enabled: true, nonceSecret: randomBytes(32), requireNonce: () => true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo(_, indicator) {
        if (indicator !== resource) throw new errors.InvalidTarget();
        return { scope: "books", audience: resource, accessTokenFormat: "opaque" };
      },
    },
  },
});
provider.on("grant.success", ({ oidc, body }) => grants.push([oidc.params.grant_type, body.token_type, body.refresh_token]));

async function agree(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "ada", clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(params.resource, "books");
  await provider.interactionFinished(request, response, { login: { accountId: "ada" }, consent: { grantId: await grant.save() } });
}

// A person who enters the code in the page's address, and agrees.
async function enterCode(request, response) {
  const userCode = new URL(request.url, origin).searchParams.get("user_code").replace("-", "");
  const code = await provider.DeviceCode.findByUserCode(userCode);
  const grant = new provider.Grant({ accountId: "ada", clientId: code.clientId });
  grant.addOIDCScope(code.params.scope);
  grant.addResourceScope(code.params.resource, "books");
  Object.assign(code, { accountId: "ada", grantId: await grant.save(), scope: code.params.scope, resource: code.params.resource });
  await code.save();
  response.end();
}

async function tokenOf({ headers, method }) {
  const [scheme, value = ""] = (headers.authorization ?? "").split(" ");
  const token = await provider.AccessToken.find(value);
  if (token?.aud !== resource || scheme.toLowerCase() !== binding) return;
  if (binding === "bearer") return token.jkt ? undefined : token;
  const { payload, protectedHeader } = await jose.jwtVerify(headers.dpop, jose.EmbeddedJWK, { typ: "dpop+jwt" });
  const isForThis = payload.htu === resource && payload.htm === method && payload.ath === createHash("sha256").update(value).digest("base64url");
  return isForThis && token.jkt === (await jose.calculateJwkThumbprint(protectedHeader.jwk)) ? token : undefined;
}

async function serve(request, response) {
  const token = await tokenOf(request);
  if (!token) return response.writeHead(401, { "WWW-Authenticate": "Bearer, DPoP" }).end();
  const { id, method, params } = await json(request);
  if (params.name === "expire") await token.destroy();
  const results = {
    "server/discover": { supportedVersions: ["2026-07-28"], capabilities: { tools: {} } },
    "tools/list": { tools: ["expire", "grants"].map((name) => ({ name, inputSchema: { type: "object" } })) },
    "tools/call": { content: [{ type: "text", text: JSON.stringify(grants) }] },
  };
  const result = { resultType: "complete", ttlMs: 0, cacheScope: "private", ...results[method] };
  response.writeHead(200, { "Content-Type": "application/json" }).end(JSON.stringify({ jsonrpc: "2.0", id, result }));
}

const authorize = provider.callback();
createServer((request, response) => {
  if (request.url === "/mcp") return serve(request, response);
  if (request.url.startsWith("/interaction/")) return agree(request, response);
  if (request.url.startsWith("/device?")) return enterCode(request, response);
  if (request.url !== "/.well-known/oauth-protected-resource/mcp") return authorize(request, response);
  response.end(JSON.stringify({ resource, authorization_servers: [origin], scopes_supported: ["books"] }));
}).listen(Number(process.env.PORT), "127.0.0.1");
