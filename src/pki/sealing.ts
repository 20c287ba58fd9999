import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from "node:crypto";

const CIPHER = "aes-256-gcm";
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
/** As long as 24 random bytes in base64. A shorter key is most likely a password. */
const KEY_CHARACTERS_MIN = 32;

/** Encrypts values under the keys of a file, one on each line. The first encrypts, and any decrypts, so that keys can be rotated. */
export class SecretKeys {
  readonly #keys: [Buffer, ...Buffer[]];

  constructor(text: string) {
    const lines = text
      .split("\n")
      .map((line) => line.trim())
      .filter((line) => line !== "" && !line.startsWith("#"));
    const [first, ...older] = lines.map((line) =>
      Buffer.from(hkdfSync("sha256", line, "", "berth secrets", KEY_BYTES)),
    );
    if (!first || lines.some((line) => line.length < KEY_CHARACTERS_MIN))
      throw new Error(
        `each line must be a key of at least ${KEY_CHARACTERS_MIN} characters; make one with 'openssl rand -base64 32'`,
      );
    this.#keys = [first, ...older];
  }

  /** The value can be opened only with the same `context`, so it cannot be moved to another record. */
  seal(value: string, context: string): Uint8Array {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#keys[0], nonce).setAAD(Buffer.from(context));
    return Buffer.concat([nonce, cipher.update(value), cipher.final(), cipher.getAuthTag()]);
  }

  /** Undefined if none of the keys sealed it. */
  open(sealed: Uint8Array, context: string): string | undefined {
    for (const key of this.#keys) {
      try {
        const decipher = createDecipheriv(CIPHER, key, sealed.subarray(0, NONCE_BYTES), {
          authTagLength: TAG_BYTES,
        });
        decipher.setAAD(Buffer.from(context)).setAuthTag(sealed.subarray(-TAG_BYTES));
        return Buffer.concat([
          decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES)),
          decipher.final(),
        ]).toString();
      } catch {
        // It may be under the next key.
      }
    }
    return undefined;
  }
}
