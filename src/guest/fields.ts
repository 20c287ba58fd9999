import { invalid } from "./errors.js";

/** Reads a JSON object as Protobuf's JSON mapping does. A field that is left out has its default value. */
export class Fields {
  readonly #values: Readonly<Record<string, unknown>>;

  constructor(value: unknown, name: string) {
    if (typeof value !== "object" || !value || Array.isArray(value))
      throw invalid(`${name} must be an object`);
    this.#values = value as Record<string, unknown>;
  }

  static parse(json: Buffer, name = "the message"): Fields {
    try {
      return new Fields(JSON.parse(json.toString()), name);
    } catch {
      throw invalid(`${name} must be a JSON object`);
    }
  }

  /** A field may go by its JSON name, as `watcherId`, or by its name in the proto file. */
  raw(name: string): unknown {
    const snakeCase = name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    return this.#values[name] ?? this.#values[snakeCase] ?? undefined;
  }

  has(name: string): boolean {
    return this.raw(name) !== undefined;
  }

  object(name: string): Fields {
    return new Fields(this.raw(name) ?? {}, name);
  }

  text(name: string): string {
    return checkedText(this.raw(name) ?? "", name);
  }

  bytes(name: string): Buffer {
    return Buffer.from(this.text(name), "base64");
  }

  texts(name: string): string[] {
    const value = this.raw(name) ?? [];
    if (!Array.isArray(value)) throw invalid(`${name} must be a list`);
    return value.map((each) => checkedText(each, name));
  }

  flag(name: string): boolean {
    const value = this.raw(name) ?? false;
    if (typeof value !== "boolean") throw invalid(`${name} must be true or false`);
    return value;
  }

  count(name: string, max = Number.MAX_SAFE_INTEGER): number {
    const value = this.raw(name) ?? 0;
    const count = typeof value === "string" || typeof value === "number" ? Number(value) : NaN;
    if (Number.isInteger(count) && count >= 0 && count <= max) return count;
    throw invalid(`${name} must be a whole number from 0 to ${max}`);
  }

  /** The whole object, as environment variables. */
  variables(): Record<string, string> {
    return Object.fromEntries(
      Object.entries(this.#values).map(([name, value]) => {
        if (!/^[^=\0]+$/.test(name)) throw invalid(`'${name}' cannot be the name of a variable`);
        return [name, checkedText(value, name)];
      }),
    );
  }
}

function checkedText(value: unknown, name: string): string {
  if (typeof value === "string" && !value.includes("\0")) return value;
  throw invalid(`${name} must be text, with no NUL character`);
}
