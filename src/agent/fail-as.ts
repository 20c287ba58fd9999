import { messageOf } from "../model/text.js";

/** For `catch`: throws the error again, after saying what could not be done. */
export function failAs(what: string): (error: unknown) => never {
  return (error) => {
    throw new Error(`${what}: ${messageOf(error)}`, { cause: error });
  };
}
