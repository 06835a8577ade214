#!/usr/bin/env python3
"""chunks.py PID ACTION [FILE]: reads or changes the 1 MiB chunks of a test's memory server.

save FILE     writes the chunks to the file
restore FILE  puts them back
flip          changes one bit of every page
forge         changes every page in a way that keeps its CRC-64
rotate        moves every page to its neighbour's place
"""
import os
import sys

PAGE = 4096
CHUNK = 1 << 20
CRC64_POLYNOMIAL = 0xC96C5795D7870F42 << 1 | 1


def find_chunks(pid):
    with open(f"/proc/{pid}/maps") as maps:
        for line in maps:
            start, end = (int(word, 16) for word in line.split()[0].split("-"))
            if "memfd:fairverbs " in line and end - start == CHUNK:
                yield start


def xor_pages(chunk, mask):
    masks = mask.to_bytes(PAGE, "little") * (CHUNK // PAGE)
    changed = int.from_bytes(chunk, "little") ^ int.from_bytes(masks, "little")
    return changed.to_bytes(CHUNK, "little")


def main(pid, action, path=os.devnull):
    memory = os.open(f"/proc/{pid}/mem", os.O_RDWR)
    starts = list(find_chunks(pid))
    assert starts, "the server has no chunk"
    with open(path, "wb" if action == "save" else "rb") as file:
        changes = {
            "restore": lambda chunk: file.read(CHUNK),
            "flip": lambda chunk: xor_pages(chunk, 1),
            "forge": lambda chunk: xor_pages(chunk, CRC64_POLYNOMIAL),
            "rotate": lambda chunk: chunk[PAGE:] + chunk[:PAGE],
        }
        for start in starts:
            chunk = os.pread(memory, CHUNK, start)
            if action == "save":
                file.write(chunk)
            else:
                assert os.pwrite(memory, changes[action](chunk), start) == CHUNK


main(*sys.argv[1:])
