"""Many TCP connections that check every byte of an echo. It runs on the hosts of a test."""

import asyncio
import json
import random
import resource
import sys
from pathlib import Path

PORT = 7000
_PATIENCE_SECONDS = 15


async def echo():
    async def answer(reader, writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
        writer.close()

    await (await asyncio.start_server(answer, "0.0.0.0", PORT, backlog=4096)).serve_forever()


async def talk(folder, server, count):
    """Until the file `stop` appears. Each has a last exchange after that."""
    stopping, opened, totals = asyncio.Event(), [], {"bytes": 0, "whole": 0, "wrong": 0}

    async def converse(number, chance):
        await asyncio.sleep(number / 500)
        reader, writer = await asyncio.open_connection(server, PORT)
        opened.append(number)
        for is_last in iter(stopping.is_set, None):
            writer.write(text := chance.randbytes(chance.choice([1, 200, 3000])))
            answer = await asyncio.wait_for(reader.readexactly(len(text)), _PATIENCE_SECONDS)
            totals["wrong"] += answer != text
            totals["bytes"] += len(text)
            if is_last:
                break
            await asyncio.sleep(chance.uniform(0, int(count) / 500))
        writer.write_eof()
        rest = await asyncio.wait_for(reader.read(), _PATIENCE_SECONDS)
        totals["whole"] += rest == b""

    talks = [converse(number, random.Random(number)) for number in range(int(count))]
    ending = asyncio.gather(*talks, return_exceptions=True)
    while not Path(folder, "stop").exists():
        if len(opened) == int(count):
            Path(folder, "talking").touch()
        await asyncio.sleep(0.1)
    stopping.set()
    totals["broken"] = [repr(fault) for fault in await ending if fault]
    Path(folder, "talked").write_text(json.dumps(totals))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
    asyncio.run({"echo": echo, "talk": talk}[sys.argv[1]](*sys.argv[2:]))
