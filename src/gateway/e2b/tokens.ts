import { createHash, createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import { GatewayRefusal } from "../refusal.js";

/** `guest` opens a sandbox's commands and files, and `ports` its other ports. */
type Scope = "guest" | "ports";

/** Makes the tokens that the SDK shows in place of its key when it talks to a sandbox. None has to be stored. */
export class AccessTokens {
  readonly #secret: string | Buffer;

  constructor(secret: string | undefined) {
    this.#secret = secret ?? randomBytes(32);
  }

  of(sandboxId: string, scope: Scope): string {
    return createHmac("sha256", this.#secret).update(`e2b ${scope} ${sandboxId}`).digest("hex");
  }

  checkToken(sandboxId: string, scope: Scope, shown: string): void {
    if (!isSame(shown, this.of(sandboxId, scope)))
      throw new GatewayRefusal(
        401,
        `the access token is not that of sandbox ${sandboxId}; get one with Sandbox.connect`,
      );
  }

  /** For the URLs that the SDK signs, each of which allows one path to be read or written. An upload with no path may write any. */
  checkSignature(sandboxId: string, method: string, query: URLSearchParams): void {
    const user = query.get("username") ?? "";
    const expiry = query.get("signature_expiration");
    // The parts are joined with colons, so a URL to read the file "a:write:root:0" would also write "a" as root.
    if (user.includes(":")) throw new GatewayRefusal(401, "the user of a signed URL must have no colon");
    const operation = method === "GET" ? "read" : "write";
    const signed = [query.get("path") ?? "", operation, user, this.of(sandboxId, "guest")];
    if (expiry !== null) signed.push(expiry);
    const digest = createHash("sha256").update(signed.join(":")).digest("base64").replace(/=+$/, "");
    if (!isSame(query.get("signature") ?? "", `v1_${digest}`))
      throw new GatewayRefusal(401, "the signature does not fit this request");
    if (expiry !== null && !(1000 * Number(expiry) > Date.now()))
      throw new GatewayRefusal(401, "the signature has expired");
  }
}

function isSame(shown: string, expected: string): boolean {
  const [first, second] = [Buffer.from(shown), Buffer.from(expected)];
  return first.length === second.length && timingSafeEqual(first, second);
}
