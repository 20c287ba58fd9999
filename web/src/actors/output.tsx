import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Ref } from "../../../src/model/refs.js";
import { logs } from "../data/api.js";
import { type Pace, usePoll } from "../data/live.js";
import { plainText } from "../format.js";
import { Empty, Loaded, Section } from "../parts/section.js";

/** The deadline is longer than the server waits for an agent, so that its own refusal arrives first. */
const FOLLOWING: Pace = { pauseMs: 1000, deadlineMs: 30_000 };
/** A reader who is this near the end is taken to be following it. */
const END_PIXELS = 8;

/** Each read costs commits and a trip to the agent, so a run's output is followed only on request. */
export function LiveOutput({ actor, run }: { actor: Ref; run: string }): VNode {
  const [following, setFollowing] = useState(false);
  return (
    <Section title="Output">
      <p>
        <button onClick={() => setFollowing(!following)}>
          {following ? "Hide output" : "Follow output"}
        </button>
      </p>
      {following && <Output actor={actor} run={run} pace={FOLLOWING} />}
    </Section>
  );
}

/** The end of what an actor has written. It is read again at once when `run` changes. */
export function Output({ actor, run, pace }: { actor: Ref; run: string; pace: Pace }): VNode {
  const live = usePoll(
    run,
    async (options) =>
      plainText(new TextDecoder().decode((await logs.getActorLogs({ actor }, options)).output)),
    pace,
  );
  return (
    <Loaded live={live}>
      {(text) => (text ? <Tail text={text} /> : <Empty>It has written nothing in this run.</Empty>)}
    </Loaded>
  );
}

/** Keeps the last line in sight, unless the reader has scrolled up. */
export function Tail({ text }: { text: string }): VNode {
  const box = useRef<HTMLPreElement>(null);
  // Measured before the new text is drawn.
  const { scrollHeight = 0, scrollTop = 0, clientHeight = 0 } = box.current ?? {};
  const wasAtEnd = scrollHeight - scrollTop - clientHeight < END_PIXELS;
  useLayoutEffect(() => {
    if (wasAtEnd) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [text]);
  return (
    <pre ref={box} tabIndex={0}>
      {text}
    </pre>
  );
}
