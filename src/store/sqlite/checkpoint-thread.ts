import { parentPort, workerData } from "node:worker_threads";
import Database from "better-sqlite3";

const database = new Database(workerData as string, { fileMustExist: true });

parentPort?.on("message", (message: "checkpoint" | "stop") => {
  if (message === "checkpoint") {
    database.pragma("wal_checkpoint(PASSIVE)");
    parentPort?.postMessage("done");
  } else {
    database.close();
    parentPort?.close();
  }
});
