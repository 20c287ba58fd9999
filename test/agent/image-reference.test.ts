import { expect, test } from "vitest";
import { parseImageReference } from "../../src/agent/drivers/oci/image-reference.js";

const DIGEST = `sha256:${"a".repeat(64)}`;

test.for([
  ["python", "docker.io", "library/python", "latest"],
  ["python:3.12", "docker.io", "library/python", "3.12"],
  [`python:3.12@${DIGEST}`, "docker.io", "library/python", "3.12"],
  ["socket.io:4", "docker.io", "library/socket.io", "4"],
  ["localhost:5000", "docker.io", "library/localhost", "5000"],
  ["user/app", "docker.io", "user/app", "latest"],
  ["user/app.js:1.0", "docker.io", "user/app.js", "1.0"],
  ["docker.io/python", "docker.io", "library/python", "latest"],
  ["index.docker.io/python", "docker.io", "library/python", "latest"],
  ["index.docker.io/user/app", "docker.io", "user/app", "latest"],
  ["localhost/app", "localhost", "app", "latest"],
  ["registry:5000/app:v1", "registry:5000", "app", "v1"],
  ["registry.example/a/b/c", "registry.example", "a/b/c", "latest"],
  ["oci:web", undefined, "web", "latest"],
  ["oci:team.a/web:v1", undefined, "team.a/web", "v1"],
])("%s is in %s as %s:%s", ([text, registry, path, tag]) => {
  const reference = parseImageReference(text!);
  expect([reference.registry, reference.path, reference.tag]).toEqual([registry, path, tag]);
  expect(reference.digest).toBe(text!.split("@")[1]);
});

test.for([
  "",
  "Python",
  "-x",
  "a//b",
  "app:",
  "app@sha256:0",
  "docker://app",
  "oci:Web",
  "oci:../a",
  "my_host.example/app",
])("%j names no image", (text) => {
  expect(() => parseImageReference(text)).toThrow("is neither");
});
