import type { FunctionComponent, VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { pathOf, type Ref } from "../../src/model/refs.js";
import { ActorView } from "./actors/actor-view.js";
import { ActorsView } from "./actors/actors-view.js";
import { AtespaceView } from "./atespaces/atespace-view.js";
import { AtespacesView } from "./atespaces/atespaces-view.js";
import { useCell } from "./data/cell.js";
import { session } from "./data/session.js";
import { titleText } from "./format.js";
import { Header } from "./header.js";
import { OutageBanner } from "./outage-banner.js";
import { Overview } from "./overview/overview.js";
import { type Kind, type List, type Query, type Route, route } from "./route.js";
import { SearchView } from "./search-view.js";
import { SignIn } from "./sign-in.js";
import { TagsView } from "./tags-view.js";
import { TemplateView } from "./templates/template-view.js";
import { TemplatesView } from "./templates/templates-view.js";
import { WarmPoolsView } from "./warm-pools-view.js";
import { WorkerView } from "./workers/worker-view.js";
import { WorkersView } from "./workers/workers-view.js";

const LIST_VIEWS: Record<List, FunctionComponent<{ query: Query }>> = {
  workers: WorkersView,
  actors: ActorsView,
  templates: TemplatesView,
  "warm-pools": WarmPoolsView,
  tags: TagsView,
  atespaces: AtespacesView,
  search: SearchView,
};

const OBJECT_VIEWS: Record<Kind, [noun: string, FunctionComponent<Ref & { query: Query }>]> = {
  workers: ["Worker", WorkerView],
  actors: ["Actor", ActorView],
  templates: ["Template", TemplateView],
  atespaces: ["Atespace", AtespaceView],
};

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
      <Header current={current} signedIn={token !== ""} />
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
    case "list": {
      const View = LIST_VIEWS[current.list];
      return [titleText(current.list), <View query={current.query} />];
    }
    case "object": {
      const [noun, View] = OBJECT_VIEWS[current.list];
      return [`${noun} ${pathOf(current.ref)}`, <View {...current.ref} query={current.query} />];
    }
    case "malformed":
      return [
        "No such page",
        <p class="card">
          {current.problem} <a href="#/">Go to the overview</a>
        </p>,
      ];
  }
}
