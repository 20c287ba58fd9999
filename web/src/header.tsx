import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { signOut } from "./data/session.js";
import { titleText } from "./format.js";
import { listHref, objectHref, type Route } from "./route.js";

const TABS = ["workers", "actors", "templates", "warm-pools", "tags", "atespaces"] as const;

export function Header({ current, signedIn }: { current: Route; signedIn: boolean }): VNode {
  return (
    <header>
      <span class="brand">Berth</span>
      <nav aria-label="Views">
        <a href="#/" aria-current={current.view === "overview" ? "page" : undefined}>
          Overview
        </a>
        {TABS.map((list) => (
          <a
            href={listHref(list)}
            aria-current={"list" in current && current.list === list ? "page" : undefined}
          >
            {titleText(list)}
          </a>
        ))}
      </nav>
      <GoTo />
      {signedIn && <button onClick={() => signOut()}>Sign out</button>}
    </header>
  );
}

function GoTo(): VNode {
  const [text, setText] = useState("");

  function go(event: Event): void {
    event.preventDefault();
    const [first = "", ...rest] = text.trim().split("/");
    if (rest.length > 0) location.hash = objectHref("actors", { atespace: first, name: rest.join("/") });
    else if (first) location.hash = listHref("search", { name: first });
    setText("");
  }

  return (
    <form role="search" onSubmit={go}>
      <input
        aria-label="Go to a worker or an actor, by name"
        placeholder="worker or actor"
        required
        autocapitalize="none"
        spellcheck={false}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      <button>Go</button>
    </form>
  );
}
