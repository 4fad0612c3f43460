// An OpenID provider on loopback. Its argument is JSON: `{ port, client, accounts }`.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const { port, client, accounts } = JSON.parse(process.argv[2]);
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

// Named `localhost`, it is another site than a console on 127.0.0.1.
const provider = new Provider(`http://localhost:${port}`, {
  clients: [client],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  claims: { email: ["email", "email_verified"], profile: ["groups"] },
  pkce: { required: () => true },
  features: { devInteractions: { enabled: false } }, // that page loads a font from the internet
  findAccount: (_, accountId) => ({
    accountId,
    claims: () => ({ sub: accountId, ...accounts[accountId] }),
  }),
  async loadExistingGrant({ oidc }) {
    const { accountId } = oidc.session;
    const grant = new provider.Grant({ clientId: client.client_id, accountId });
    grant.addOIDCScope(oidc.params.scope);
    await grant.save();
    return grant;
  },
});

provider.use(async (context, next) => {
  if (!context.path.startsWith("/interaction/")) return next();
  if (context.method === "GET") {
    context.body = '<form method="post"><input name="login" aria-label="Login"></form>';
    return;
  }
  const accountId = new URLSearchParams(await text(context.req)).get("login");
  context.status = 303;
  context.redirect(
    await provider.interactionResult(context.req, context.res, { login: { accountId } }),
  );
});

provider.listen(port, "127.0.0.1", () => console.log("listening"));
