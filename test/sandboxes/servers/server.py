"""The routes of the busybox test image, from asyncio. The count is in memory alone."""

import asyncio

count = 0


async def answer(reader, writer):
    global count
    head = await reader.readuntil(b"\r\n\r\n")
    if b" /cgi-bin/count " in head:
        count += 1
    writer.write(b"HTTP/1.0 200 OK\r\n\r\n%d" % count)
    writer.close()


async def main():
    server = await asyncio.start_server(answer, "0.0.0.0", 8080)
    await server.serve_forever()


asyncio.run(main())
