import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { ActorView } from "./actors/actor-view.js";
import { ActorsView } from "./actors/actors-view.js";
import { useCell } from "./data/cell.js";
import { session } from "./data/session.js";
import { Header } from "./header.js";
import { OutageBanner } from "./outage-banner.js";
import { Overview } from "./overview/overview.js";
import { type Route, route } from "./route.js";
import { SignIn } from "./sign-in.js";
import { WorkerView } from "./workers/worker-view.js";
import { WorkersView } from "./workers/workers-view.js";

export function App(): VNode {
  const current = useCell(route);
  const { token, challenge } = useCell(session);
  const signingIn = challenge !== undefined;
  const [title, view] = signingIn ? ["Sign in", <SignIn refusal={challenge} />] : viewOf(current);
  const main = useRef<HTMLElement>(null);
  const shown = useRef(title);

  // A new view starts at its top, as a new page would. A new filter leaves the focus where it is.
  useLayoutEffect(() => {
    document.title = `${title} · Berth`;
    if (shown.current !== title && !signingIn) {
      main.current?.focus({ preventScroll: true });
      scrollTo(0, 0);
    }
    shown.current = title;
  }, [title]);

  function skip(event: Event): void {
    // The hash holds the view, so it cannot also name an element.
    event.preventDefault();
    main.current?.focus();
  }

  return (
    <>
      <a class="skip" href="#/" onClick={skip}>
        Skip to content
      </a>
      <Header view={current.view} signedIn={token !== ""} />
      <OutageBanner />
      {/* The key drops all that was shown for another object, or to another caller. */}
      <main key={`${title} ${token}`} ref={main} tabIndex={-1} class={signingIn ? "narrow" : undefined}>
        <h1>{title}</h1>
        {view}
      </main>
    </>
  );
}

function viewOf(current: Route): [title: string, view: VNode] {
  switch (current.view) {
    case "overview":
      return ["Overview", <Overview />];
    case "workers":
      return ["Workers", <WorkersView query={current.query} />];
    case "worker":
      return [`Worker ${current.name}`, <WorkerView name={current.name} />];
    case "actors":
      return ["Actors", <ActorsView query={current.query} />];
    case "actor":
      return [
        `Actor ${current.atespace}/${current.name}`,
        <ActorView atespace={current.atespace} name={current.name} />,
      ];
    case "malformed":
      return [
        "No such page",
        <p class="card">
          {current.problem} <a href="#/">Go to the overview</a>
        </p>,
      ];
  }
}
