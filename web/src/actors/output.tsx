import { Code, ConnectError } from "@connectrpc/connect";
import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { logs } from "../data/api.js";
import type { Live } from "../data/live.js";
import { askForToken } from "../data/session.js";
import { Empty, Loaded, Section } from "../parts/section.js";

/** Longer than the server waits for an agent, so that its own refusal arrives first. */
const OUTPUT_DEADLINE_MS = 30_000;

/** Each read costs a commit and a trip to the agent, so it is made only on request. */
export function Output({ atespace, name }: { atespace: string; name: string }): VNode {
  const [output, setOutput] = useState<Live<string>>();
  const reading = useRef(false);
  const box = useRef<HTMLPreElement>(null);
  useLayoutEffect(() => box.current?.scrollTo(0, box.current.scrollHeight), [output]);

  async function read(): Promise<void> {
    if (reading.current) return;
    reading.current = true;
    setOutput(output ?? {});
    try {
      const answer = await logs.getActorLogs(
        { actor: { atespace, name } },
        { timeoutMs: OUTPUT_DEADLINE_MS },
      );
      setOutput({ data: new TextDecoder().decode(answer.output) || answer.crashMessage });
    } catch (thrown) {
      const refusal = ConnectError.from(thrown);
      if (refusal.code === Code.Unauthenticated) askForToken(refusal.rawMessage);
      setOutput({ refusal });
    }
    reading.current = false;
  }

  return (
    <Section title="Output">
      <p>
        <button onClick={() => void read()}>{output ? "Refresh output" : "Show output"}</button>
      </p>
      {output && (
        <Loaded live={output}>
          {(text) =>
            text ? (
              <pre ref={box} tabIndex={0}>
                {text}
              </pre>
            ) : (
              <Empty>It has written nothing in this run.</Empty>
            )
          }
        </Loaded>
      )}
    </Section>
  );
}
