import { once } from "node:events";
import { type IncomingMessage, request as httpRequest } from "node:http";
import { Agent, request as httpsRequest, type RequestOptions } from "node:https";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { KubeConfig, type V1Pod, type V1Status } from "@kubernetes/client-node";
import { messageOf } from "../model/text.js";
import { type PodRef, POOL_LABEL } from "./pod-rules.js";

/** Far longer than a healthy API server takes over one page. */
const REQUEST_MS_MAX = 30_000;
/** What kubectl asks for, which keeps an answer to a few megabytes. */
const PAGE_PODS = 500;
/** The API server ends each watch on time, so one that is this late has lost its connection. */
const WATCH_LATE_MS_MAX = 5000;

/** A list as the API server sends it. The library's own type renames `continue`. */
interface PodPage {
  readonly items: V1Pod[];
  readonly metadata: { readonly continue?: string; readonly resourceVersion: string };
}

interface WatchEvent {
  readonly type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK" | "ERROR";
  readonly object: unknown;
}

/**
 * Reads pods, and makes the few other calls of an autoscaler. The library finds the cluster and the credentials, but
 * the requests are made here: its own have no deadline, and make a new TLS connection for each pod.
 */
export class PodApi {
  readonly server: string;
  readonly #config = new KubeConfig();
  readonly #agent = new Agent({ keepAlive: true });
  readonly #pods: string;

  /** With no kubeconfig, it uses the service account of the pod that it runs in. */
  constructor(kubeconfig: string | undefined, namespace: string | undefined) {
    try {
      if (kubeconfig === undefined) this.#config.loadFromCluster();
      else this.#config.loadFromFile(kubeconfig);
    } catch (error) {
      // The lines after the first quote the file, which holds credentials.
      throw new Error(
        `cannot read the kubeconfig ${kubeconfig ?? ""}: ${messageOf(error).replace(/\n.*/s, "")}`,
      );
    }
    const cluster = this.#config.getCurrentCluster();
    if (!cluster) throw new Error(`the kubeconfig ${kubeconfig ?? ""} has no current context with a cluster`);
    this.server = cluster.server;
    this.#pods = namespace === undefined ? "/api/v1/pods" : `/api/v1/namespaces/${namespace}/pods`;
  }

  /** The pod as it is now, never from a cache. Undefined only if the API server says that it is gone. */
  get({ namespace, name, uid }: PodRef, signal: AbortSignal): Promise<V1Pod | undefined> {
    const path = `/api/v1/namespaces/${namespace}/pods/${name}`;
    return this.#request(path, REQUEST_MS_MAX, signal, async (response) => {
      const body = await text(response);
      if (response.statusCode === 200) {
        const pod = JSON.parse(body) as V1Pod;
        if (!pod.metadata?.uid) throw new Error("the answer is not a pod");
        return pod.metadata.uid === uid ? pod : undefined;
      }
      // A proxy in front of the API server can answer 404 too.
      const status = statusIn(body);
      if (status?.reason === "NotFound" && status.details?.name === name) return undefined;
      throw refusal(response, body);
    });
  }

  /** Visits every worker pod, and gives the version to watch from. */
  async list(visit: (pod: V1Pod) => void, signal: AbortSignal): Promise<string> {
    const query = new URLSearchParams({ labelSelector: POOL_LABEL, limit: String(PAGE_PODS) });
    for (;;) {
      const path = `${this.#pods}?${query.toString()}`;
      const page = await this.call<PodPage>(path, signal);
      for (const pod of page.items) visit(pod);
      if (!page.metadata.continue) return page.metadata.resourceVersion;
      query.set("continue", page.metadata.continue);
    }
  }

  /** Reports each pod that changes after `version`, for so many seconds. Gives the version to go on from. */
  watch(
    version: string,
    seconds: number,
    on: { open(): void; change(pod: V1Pod): void },
    signal: AbortSignal,
  ): Promise<string> {
    const query = new URLSearchParams({
      labelSelector: POOL_LABEL,
      watch: "true",
      allowWatchBookmarks: "true",
      resourceVersion: version,
      timeoutSeconds: String(seconds),
    });
    const path = `${this.#pods}?${query.toString()}`;
    return this.#request(path, seconds * 1000 + WATCH_LATE_MS_MAX, signal, async (response) => {
      if (response.statusCode !== 200) throw refusal(response, await text(response));
      on.open();
      let reached = version;
      for await (const line of createInterface({ input: response })) {
        const { type, object } = JSON.parse(line) as WatchEvent;
        if (type === "ERROR") throw new Error(`the watch ended: ${(object as V1Status).message ?? line}`);
        const pod = object as V1Pod;
        if (type !== "BOOKMARK") on.change(pod);
        reached = pod.metadata?.resourceVersion ?? reached;
      }
      return reached;
    });
  }

  /** Reads an object or, given a merge patch, changes it. */
  call<Answer>(path: string, signal: AbortSignal, patch?: object): Promise<Answer> {
    async function read(response: IncomingMessage): Promise<Answer> {
      const body = await text(response);
      if (response.statusCode !== 200) throw refusal(response, body);
      return JSON.parse(body) as Answer;
    }
    return this.#request(path, REQUEST_MS_MAX, signal, read, patch);
  }

  /** Later requests connect afresh. */
  dropConnections(): void {
    this.#agent.destroy();
  }

  async #request<T>(
    path: string,
    timeoutMs: number,
    signal: AbortSignal,
    read: (response: IncomingMessage) => Promise<T>,
    patch?: object,
  ): Promise<T> {
    const stop = new AbortController();
    const abort = (): void => stop.abort();
    const timer = setTimeout(abort, timeoutMs);
    signal.addEventListener("abort", abort);
    try {
      signal.throwIfAborted();
      const options: RequestOptions = {
        method: patch ? "PATCH" : "GET",
        headers: {
          accept: "application/json",
          ...(patch && { "content-type": "application/merge-patch+json" }),
        },
        signal: stop.signal,
      };
      await this.#config.applyToHTTPSOptions(options);
      const secure = this.server.startsWith("https:");
      if (secure && !this.#config.getCurrentCluster()?.proxyUrl) options.agent = this.#agent;
      // An error that follows the headers reaches `read` through the response.
      const request = (secure ? httpsRequest : httpRequest)(this.server + path, options).on(
        "error",
        () => undefined,
      );
      const [response] = (await once(request.end(patch && JSON.stringify(patch)), "response")) as [
        IncomingMessage,
      ];
      return await read(response.on("error", () => undefined)).finally(() => response.destroy());
    } catch (error) {
      const why = stop.signal.aborted ? `no complete answer in ${timeoutMs / 1000}s` : messageOf(error);
      throw new Error(`Kubernetes at ${this.server}: ${why}`, { cause: error });
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", abort);
    }
  }
}

function statusIn(body: string): V1Status | undefined {
  try {
    return JSON.parse(body) as V1Status;
  } catch {
    return undefined;
  }
}

function refusal({ statusCode = 0, statusMessage = "" }: IncomingMessage, body: string): Error {
  return new Error(`status ${statusCode}: ${statusIn(body)?.message ?? statusMessage}`);
}
