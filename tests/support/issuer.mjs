// An authorisation server on oidc-provider, whose one user agrees to everything.
//   node issuer.mjs FOLDER_WITH_NODE_MODULES    prints its URL, and stops when its input ends
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const { default: Provider } = createRequire(`${process.argv[2]}/`)("oidc-provider");
const server = createServer();
await new Promise((done) => server.listen(0, "127.0.0.1", done));
const issuer = `http://127.0.0.1:${server.address().port}`;
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
const control = { seconds: 600, declines: false, down: false, grants: [] };

const provider = new Provider(issuer, {
  jwks: { keys: [key.export({ format: "jwk" })] },
  scopes: ["openid", "offline_access", "notes", "admin"],
  clients: [
    {
      client_id: "ci",
      client_secret: "the-clients-own-word",
      grant_types: ["client_credentials", "authorization_code", "refresh_token"],
      application_type: "native",
      redirect_uris: ["http://127.0.0.1/callback"],
    },
  ],
  features: {
    devInteractions: { enabled: false },
    clientCredentials: { enabled: true },
    registration: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    revocation: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_, audience) => ({ audience, scope: "notes admin" }),
    },
  },
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  rotateRefreshToken: true, // A second use of one then revokes the whole login.
  ttl: { AccessToken: () => control.seconds, ClientCredentials: () => control.seconds },
});
provider.on("grant.success", (ctx) => control.grants.push(ctx.oidc.params.grant_type));

async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "user", clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(params.resource, params.scope);
  const agreed = { login: { accountId: "user" }, consent: { grantId: await grant.save() } };
  const result = control.declines ? { error: "access_denied" } : agreed;
  await provider.interactionFinished(request, response, result);
}

const routes = provider.callback();
server.on("request", (request, response) => {
  const url = new URL(request.url, issuer);
  if (url.pathname === "/control") {
    Object.assign(control, JSON.parse(url.searchParams.get("set")));
    response.end(JSON.stringify(control));
  } else if (control.down && url.pathname === "/token") response.writeHead(503).end();
  else if (url.pathname.startsWith("/interaction/")) interact(request, response);
  else routes(request, response);
});
console.log(`ready ${issuer}`);
process.stdin.on("end", () => process.exit()).resume();
