"""Builds the fuzz targets with libFuzzer and the sanitizers, and runs each for a time."""

import argparse
import gzip
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.support.box import config_of, wire
from tests.support.http_messages import GET, OK, chunked, client_hello, sized
from tests.support.ips import ANY, MATCHING, OTHERS, REQUEST, RESPONSE, RULES, ips
from tests.support.shared import ROOT

FOLDER, HERE, SOURCES = ROOT / "build/fuzz", ROOT / "tests/fuzz", ROOT / "sw-targets/dataplane"
TARGETS = ("tcp", "prediction", "endpoint", "http", "rules")
COMPILER = [os.environ.get("FUZZ_CXX", "clang++-19"), "-std=c++20", "-O1", "-g", "-w"]
COMPILER += ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
COMPILER += [
    "-D__SANITIZE_ADDRESS__",
    "-D_GLIBCXX_ASSERTIONS",
    f"-I{SOURCES}",
    f"-I{SOURCES.parent}",
    f"-I{ROOT}/build/release",
    f"-I{ROOT}/build/release/messages",
]

_ALERTS = [f"alert {ANY} ({options})" for options in MATCHING + OTHERS]
_FIELDS = b"Expect: 100-continue\r\nUpgrade: x\r\nContent-Encoding: deflate\r\n"
_EXCHANGES = [
    (GET + GET.replace(b"/ ", b"/no "), sized(OK, b"a cat")),
    (
        chunked(REQUEST, b"the cat", trailer=b"A: b\r\n"),
        sized(RESPONSE, gzip.compress(b"aat " * 9)),
    ),
    (sized(b"PUT http://h/%41 HTTP/1.0\r\n", b"cat", _FIELDS), b"HTTP/1.1 101 x\r\n\r\nrest"),
    (sized(b"PUT / HTTP/1.1\r\n", b"cat", _FIELDS[:22]), OK + b"Content-Length: 999999\r\n\r\nat"),
    (b"CONNECT h:1 HTTP/1.1\r\n\r\nHEAD / HTTP/1.1\r\n\r\n", OK + b"\r\nat"),
    (client_hello("no", 40), b""),
    (GET[:-2] + b"Range: bytes=2-\r\nUpgrade: h2c\r\n\r\n", sized(OK, b"cat", b"Alt-Svc: a\r\n")),
    (sized(b"PUT / HTTP/1.1\r\n", b"a cat", b"Content-Range: bytes 1-5/6\r\n"), b""),
    (GET[:-2] + b" b\r\nHost: c\r\n\r\n\1\r\nPRI * HTTP/2.0\r\n", b"x\r\n" + sized(OK, b"")),
]


def _conversation(is_socks, *steps):
    """For endpoint.cpp. A step is a side, a kind of flags and a payload, with all numbers right."""
    numbers, texts = [0, 0, 0, 0, 0, 0, is_socks, *[0] * is_socks, 0, 1], []
    for side, kind, text in steps:
        numbers += [
            side + 3 * kind,
            bool(text),
            0,
            0,
            0,
            0,
            0,
            100,
            2,
            *[0] * (3 - (kind in (1, 2))),
        ]
        texts += [text + b"`"] * bool(text)
    return b"".join(texts) + bytes(reversed(numbers))


_ACCEPTED = (1, 1, b""), (1, 0, b"")
_FRESH = sized(OK, b"a cat" * 150, b'Cache-Control: max-age=9\r\nETag: "a"\r\nVary: A\r\n')
_STALE = (1, 0, GET[:-2] + b"Cache-Control: no-cache\r\n\r\n"), (0, 0, b"HTTP/1.1 304 x\r\n\r\n")
SEEDS = {
    "endpoint": [
        _conversation(
            0, *_ACCEPTED, (1, 0, GET), (0, 2, b""), (0, 0, _FRESH), (1, 0, GET), *_STALE
        ),
        *(
            _conversation(0, *_ACCEPTED, (1, 0, asked), (0, 2, b""), (0, 3, told), (1, 3, b""))
            for asked, told in _EXCHANGES
        ),
        *(
            _conversation(1, *_ACCEPTED, (1, 0, asked), (2, 2, b""), (2, 3, b"x"), (1, 3, b"y"))
            for asked in (b"\4\1\0\1\0\0\0\1a\0001.2.3.4\0", b"\5\1\0\5\1\0\1abcdef")
        ),
    ],
    "tcp": [bytes(range(256)) + b"aabx" * 40],
    "prediction": [b"no HTTP\0 aab xy`Cookie who=me abab`" * 6 + bytes([9, 6, 1, 0, 0, 1, 1] * 20)],
    "http": [b"`".join(pair) + b"`\3\0" for pair in _EXCHANGES],
    "rules": [RULES.encode(), *(rule.replace(")", " sid:1;)").encode() for rule in _ALERTS)],
}


def command_of(name):
    if name == "rules":
        return [sys.executable, "-m", "tests.fuzz.rules"]
    folders = ["stream", "functions/ips", "functions/replace"]
    folders += ["endpoint", "functions/cache", "functions/socks"] * (name == "endpoint")
    paths = [path for folder in folders for path in sorted((SOURCES / folder).rglob("*.cpp"))]
    parts = [
        # NAME/NAME.cpp ties a function to the worker.
        *(path for path in paths if path.stem != path.parent.name),
        *(SOURCES / f"packet/{stem}.cpp" for stem in ("headers", "checksum")),
        HERE / f"{name}.cpp",
    ]
    (whole := FOLDER / f"{name}.cpp").write_text("".join(f'#include "{path}"\n' for path in parts))
    libraries = [ROOT / "build/release/libmessages.a", "-lprotobuf-lite"]
    libraries += ["-lhs", "-lpcre2-8", "-lz", "-lcares", "-lssl", "-lcrypto"]
    subprocess.run([*COMPILER, whole, *libraries, "-o", FOLDER / name], check=True)
    return [FOLDER / name]


def fuzz(name, seconds):
    (corpus := FOLDER / f"{name}-corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]):
        (corpus / f"seed{number}").write_bytes(seed)
    options = [f"-max_total_time={seconds}", "-timeout=10", f"-artifact_prefix={FOLDER}/{name}-"]
    environment = os.environ | {"FUZZ_RULES": str(FOLDER / "settings")}
    with (log := FOLDER / f"{name}.log").open("w") as file:
        result = subprocess.run(
            [*command_of(name), corpus, *options], env=environment, stdout=file, stderr=file
        )
    done = re.search(r"Done (\d+) runs", log.read_text(errors="replace"))
    is_clean = result.returncode == 0 and done is not None
    print(
        f"{name}: {int(done[1]):,} runs, clean" if is_clean else f"{name}: FAILED, see {log}",
        flush=True,
    )
    return is_clean


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--only", choices=TARGETS, action="append")
    options = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    (function,) = config_of(
        wire(ips(*_ALERTS, f'drop {ANY} (http.uri; content:"/evil";)'))
    ).functions
    (FOLDER / "settings").write_bytes(function.worker_options().SerializeToString())
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda name: fuzz(name, options.seconds), options.only or TARGETS))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
