import { chromium } from "playwright-core";
import { findOnPath } from "./tools.js";

/** Undefined where Chromium is not on PATH and CHROMIUM is not set. */
export async function launchChromium() {
  const executablePath = process.env.CHROMIUM || findOnPath("chromium");
  const off = ["gpu", "quic", "background-networking", "component-update", "sync"];
  return executablePath
    ? chromium.launch({ executablePath, args: off.map((each) => `--disable-${each}`) })
    : undefined;
}
