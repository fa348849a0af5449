"""The guest's shell, which every other test here relies on."""

import time

from guest import Guest, build_initramfs


def test_a_command_arrives_whole_though_a_process_ends_halfway_through_it(tmp_path):
    guest = Guest(tmp_path, build_initramfs(tmp_path / "initramfs"))
    try:
        guest.boot()
        guest.run("sleep 1 &")
        guest.qemu.stdin.write(b"echo first half, ")
        time.sleep(2)
        assert guest.run("second half") == "first half, second half\n"
    finally:
        guest.close()
