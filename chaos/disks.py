"""What can happen to a data folder."""

import os
import resource
import shutil
import subprocess
import threading
from contextlib import contextmanager, suppress


def damage(folder, random):
    """Spoil one file of each kind in each shard's folder, each shard in its own way."""
    for shard in sorted(folder.glob("*/shard-*")):
        pattern = random.choice(["*.sst", "*.sst", "MANIFEST-*", "CURRENT", "OPTIONS-*", "*.json", "*"])
        how = random.choice(["flip", "flip", "truncate", "overwrite", "delete"])
        for file in sorted(shard.glob(pattern)):
            content = bytearray(file.read_bytes())
            if how == "delete" or not content:
                file.unlink()
                continue
            if how == "flip":
                content[random.randrange(len(content))] ^= 0xFF
            elif how == "truncate":
                del content[random.randrange(len(content)) :]
            else:
                content = random.randbytes(len(content))
            file.write_bytes(content)


@contextmanager
def small_disk(folder):
    """An empty folder, on a small tmpfs if we may mount one. Says whether we may."""
    shutil.rmtree(folder)
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder]
    mounted = bool(shutil.which("mount")) and subprocess.run(command, capture_output=True).returncode == 0
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def kept_full(folder):
    """Also takes the space that the worker frees."""
    done = threading.Event()

    def fill():
        filler = os.open(folder / "filler", os.O_WRONLY | os.O_CREAT)
        while not done.wait(0.002):
            with suppress(OSError):
                while True:
                    os.write(filler, bytes(1024 * 1024))
        os.close(filler)

    thread = threading.Thread(target=fill)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def unable_to_write(process):
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, 0))
    yield
