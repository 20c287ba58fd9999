import { expect } from "vitest";
import { keyFile } from "../support/secret-key.js";
import { printed, test } from "./run-cli.js";

const reachable = async (cli) =>
  /May reach:\n.*\n((?: {2}.*\n)*)/.exec((await cli("describe actor a1")).stdout)?.[1].replace(/ +/g, " ");

test("allow adds to the template's rules, and deny takes away or says why it cannot", async ({ cli }) => {
  await cli("create template web --sandbox-class gvisor --allow *.example.com:443");
  await cli("create actor a1 --template web");
  expect(await cli("allow actor a1 PyPI.org github.com:22")).toEqual(
    printed("actor a1 may reach pypi.org:80, pypi.org:443, github.com:22"),
  );
  expect((await cli("deny actor a1 pypi.org www.example.com")).stderr).toContain(
    "still be allowed by *.example.com:443",
  );
  expect(await cli("deny actor a1 pypi.org:443 other.test")).toEqual(
    printed("actor a1 may not reach pypi.org:443, other.test"),
  );
  expect(await reachable(cli)).toBe(" *.example.com 443 tls -\n pypi.org 80 http -\n github.com 22 tcp -\n");

  expect((await cli("allow actor a1 https://pypi.org/")).stderr).toContain("no scheme or path");
  expect((await cli("allow actor a1 10.0.0.1")).stderr).toContain("not an IP address");
  await cli("deny actor a1 --all");
  expect(await reachable(cli)).toBeUndefined();
});

test("a secret is read from standard input, and is allowed only to its own hosts", async ({ berth, cli }) => {
  await berth.restartInPlace({ secretKey: keyFile() });
  await berth.template();
  await berth.actor("a1");
  expect(await cli("create secret key --host api.test", "sk-1\r\n")).toEqual(printed("secret key created"));
  expect((await cli("create secret two --host api.test", "a\nb")).stderr).toContain("one line");
  expect((await cli("get secret key -o yaml")).stdout).not.toContain("sk-1");
  expect((await cli("allow actor a1 other.test --secret key")).stderr).toContain("may go only to api.test");
  await cli("allow actor a1 api.test --secret key");
  expect(await reachable(cli)).toBe(" api.test 443 https Authorization=key\n");
  await cli("allow actor a1 api.test --secret key --header X-Key");
  await cli("allow actor a1 api.test:443");
  expect(await reachable(cli)).toBe(" api.test 443 https Authorization=key,X-Key=key\n");
  expect((await cli("set secret key --host api.test", "\n")).stderr).toContain("standard input is empty");
  expect((await cli("set secret key --host api.test --from-file /dev/zero")).stderr).toContain("larger than");
  expect(await cli("set secret key --host api.test", "sk-2")).toEqual(printed("secret key replaced"));
});
