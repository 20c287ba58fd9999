import { type Command, Option } from "commander";
import { DEFAULT_CONFIG } from "../../server/config.js";
import { egressOptions } from "../egress-options.js";
import { directoryPath, listenAddress, nonEmpty } from "../flags.js";
import { imageOptions } from "../image-options.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";
import { BASE_IMAGE_DEFAULT, type DevFlags } from "./dev-flags.js";

export function addDevCommand(program: Command, terminal: Terminal): void {
  const command = program
    .command("dev")
    .summary("Run sandboxes on this machine: a server, a gateway and a gVisor agent")
    .description(
      "Run a server, a gateway and a gVisor agent on lasting data, and say what to try next. It needs root.\n\n" +
        "Ctrl-C suspends the running actors. After the next start, a command or a request wakes each where it left off.",
    )
    .addHelpText("after", examples("berth dev", "berth dev --data-dir dev-data --image-dir /srv/images"));
  for (const option of [...ownOptions(), ...imageOptions(), ...egressOptions()]) command.addOption(option);
  command.action(async (flags: DevFlags) => {
    const { runDev } = await import("./dev-run.js");
    await runDev(flags, terminal);
  });
}

function ownOptions(): Option[] {
  const port = (flag: string, description: string, address: string): Option =>
    new Option(`${flag} <host:port>`, description).argParser(listenAddress).default(address);
  return [
    port("--listen", "Where to serve gRPC.", DEFAULT_CONFIG.listen),
    port("--http-listen", "Where to serve the web page and the rest of HTTP.", DEFAULT_CONFIG.httpListen),
    port("--gateway-listen", "Where the gateway serves the actors' ports.", "127.0.0.1:7482"),
    new Option("--data-dir <directory>", "Where the database, the sandboxes and their snapshots are kept.")
      .argParser(directoryPath)
      .default("/var/lib/berth-dev"),
    new Option(
      "--base-image <image>",
      `The image of the template 'base', which E2B's SDK starts. At first it is ${BASE_IMAGE_DEFAULT}.`,
    ).argParser(nonEmpty),
  ];
}
