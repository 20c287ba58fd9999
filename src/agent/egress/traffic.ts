import type { Socket } from "node:net";
import { create } from "@bufbuild/protobuf";
import { type EgressCounts, EgressCountsSchema } from "../../../gen/berth/v1/agent_pb.js";

/** Counts the outbound traffic of a worker's sandboxes. */
export class Traffic {
  #counts = create(EgressCountsSchema);
  /** The open connections, and how much of each has been counted. */
  readonly #counted = new Map<Socket, { sent: number; received: number }>();

  addConnection(socket: Socket): void {
    this.#counts.connections++;
    this.#counted.set(socket, { sent: 0, received: 0 });
    socket.once("close", () => {
      this.#countBytes(socket);
      this.#counted.delete(socket);
    });
  }

  addRefusal(): void {
    this.#counts.refusals++;
  }

  /** What has happened since the last call. */
  take(): EgressCounts {
    for (const socket of this.#counted.keys()) this.#countBytes(socket);
    const counts = this.#counts;
    this.#counts = create(EgressCountsSchema);
    return counts;
  }

  #countBytes(socket: Socket): void {
    const { sent = 0, received = 0 } = this.#counted.get(socket) ?? {};
    // A socket forgets the bytes that it had not sent when it broke, so its count can fall.
    const now = { sent: Math.max(socket.bytesWritten, sent), received: socket.bytesRead };
    this.#counts.bytesSent += now.sent - sent;
    this.#counts.bytesReceived += now.received - received;
    this.#counted.set(socket, now);
  }
}
