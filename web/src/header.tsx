import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { signOut } from "./data/session.js";
import { actorHref, type Route, workerHref } from "./route.js";

const TABS = [
  { label: "Overview", href: "#/", views: ["overview"] },
  { label: "Workers", href: "#/workers", views: ["workers", "worker"] },
  { label: "Actors", href: "#/actors", views: ["actors", "actor"] },
];

export function Header({ view, signedIn }: { view: Route["view"]; signedIn: boolean }): VNode {
  return (
    <header>
      <span class="brand">Berth</span>
      <nav aria-label="Views">
        {TABS.map(({ label, href, views }) => (
          <a href={href} aria-current={views.includes(view) ? "page" : undefined}>
            {label}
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
    location.hash = rest.length > 0 ? actorHref(first, rest.join("/")) : workerHref(first);
    setText("");
  }

  return (
    <form role="search" onSubmit={go}>
      <input
        aria-label="Go to a worker, or to an atespace/actor"
        placeholder="worker, or atespace/actor"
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
