import dnsPacket, { type Answer, type Question } from "dns-packet";
import { hostnameIn } from "./hostname.js";

const HEADER_BYTES = 12;
const QUESTION_COUNT_OFFSET = 4;
/** A query has one name of 255 bytes at most, and a few options. */
const QUERY_BYTES_MAX = 512;
/** Short, so that a name which has been denied soon stops resolving. Its connections are refused at once. */
const TTL_SECONDS = 30;
const FORMAT_ERROR = 1;
const NO_SUCH_NAME = 3;

/**
 * The response to a sandbox's DNS query. No query leaves the worker: `addressOf` gives the address that stands for
 * a name, or undefined if it is refused. Undefined for bytes that are too few to answer.
 */
export function answerQuery(
  query: Buffer,
  addressOf: (hostname: string) => string | undefined,
): Buffer | undefined {
  if (query.length < HEADER_BYTES) return undefined;
  const question = questionIn(query);
  const respond = (code: number, answers: Answer[] = []): Buffer =>
    dnsPacket.encode({
      type: "response",
      id: query.readUInt16BE(0),
      flags: dnsPacket.RECURSION_DESIRED | dnsPacket.RECURSION_AVAILABLE | code,
      questions: question ? [question] : [],
      answers,
    });
  if (!question) return respond(FORMAT_ERROR);
  const hostname = hostnameIn(question.name);
  const data = hostname && addressOf(hostname);
  if (!data) return respond(NO_SUCH_NAME);
  return respond(
    0,
    question.type === "A" ? [{ type: "A", name: question.name, ttl: TTL_SECONDS, data }] : [],
  );
}

function questionIn(query: Buffer): Question | undefined {
  if (query.length > QUERY_BYTES_MAX || query.readUInt16BE(QUESTION_COUNT_OFFSET) !== 1) return undefined;
  try {
    const { type, questions: [question] = [] } = dnsPacket.decode(query);
    // The library cannot write other bytes back as they came.
    return type === "query" && /^[!-~]+$/.test(question?.name ?? "") ? question : undefined;
  } catch {
    return undefined;
  }
}
