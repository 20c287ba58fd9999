import type { Readable } from "node:stream";
import type { Task } from "../../driver.js";

/** The file that is written last. A folder without it is partial. */
export const MANIFEST_FILE = "manifest";
/** Ends the name of a folder in a directory until all of it is on the disk. */
export const PARTIAL = ".partial";
/** The file at the top of a store that holds its id. */
export const ID_FILE = "store-id";

/** A copy's abort signal, and its callback for progress. */
export type Transfer = Pick<Task, "signal" | "advanced">;

/** Adds a file to the folder that is being written. */
export type PutFile = (name: string, chunks: AsyncIterable<Buffer>) => Promise<void>;

/**
 * Where the bytes of snapshots lie: folders of files, which are written once. Paths have slashes, and the top is "".
 * A storage that cannot be reached rejects with the reason `StoreUnavailable`.
 */
export interface Storage {
  /** The same for every agent that reaches these bytes. */
  readonly id: string;
  /** Rejects if a folder could seem to be missing only because the storage is out of reach. */
  check(): Promise<void>;
  folder(path: string): Folder;
  /** The names of the folders directly in `parent`. */
  names(parent: string, transfer: Transfer): Promise<string[]>;
  /** The innermost folders below `parent`, always in the same order. With `after`, those that follow that path. */
  list(parent: string, transfer: Transfer, after?: string): AsyncIterable<ListedFolder>;
}

export interface Folder {
  /** For messages. */
  readonly location: string;
  readonly uri: string;
  /** Undefined if there is no such file. */
  read(name: string, transfer: Transfer): Promise<OpenFile | undefined>;
  /** `fill` puts the files, and gives the manifest's text. That can be read only once all the rest is safely stored. */
  write(fill: (put: PutFile) => Promise<string>, transfer: Transfer): Promise<void>;
  /** Also removes what an unfinished write has left. */
  remove(transfer: Transfer): Promise<void>;
}

export interface OpenFile {
  readonly bytes: number;
  readonly modifiedMs: number;
  /** Read it to its end, or destroy it. */
  readonly content: Readable;
}

export interface ListedFolder {
  readonly path: string;
  /** Its writing or its removal has not been finished. */
  readonly partial: boolean;
}
