import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { signIn } from "./data/session.js";

/** Anything else cannot be sent in a header. */
const TOKEN_PATTERN = String.raw`\s*[!-~]+\s*`;

export function SignIn({ refusal }: { refusal: string }): VNode {
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => field.current?.focus(), []);

  function submit(event: Event): void {
    event.preventDefault();
    signIn(field.current?.value.trim() ?? "");
  }

  return (
    <form class="card" onSubmit={submit}>
      {refusal ? (
        <p class="problem" role="alert">
          The server refused the token: {refusal}
        </p>
      ) : (
        <p>This server needs a token or a client certificate.</p>
      )}
      <label>
        Token
        <input
          ref={field}
          type="password"
          autocomplete="off"
          required
          pattern={TOKEN_PATTERN}
          title="ASCII characters, with no spaces"
        />
      </label>
      <button class="primary">Sign in</button>
      <p class="muted">
        Paste a JWT, or a token from <code>berth token create</code>. It is kept for this tab only.
      </p>
    </form>
  );
}
