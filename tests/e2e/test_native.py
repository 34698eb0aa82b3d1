"""Native code: its symbols, wherever they are, and processes that are not .NET."""
import functools
import http.server
import re
import shutil
import threading
import urllib.request

import pytest

from harness import builds, programs
from harness.profiles import begin, interrupt, profile, reaches_entry, wait_for_map, wait_for_sampling
from harness.targets import wait_until

pytestmark = pytest.mark.side_by_side

HOT = ("main", "engine::Wheel<long>::turn")


class Stripped:
    """A program without symbols, and its debug file elsewhere."""

    def __init__(self, folder, *flags):
        self.program, self.debug_file = folder / "app" / "busy", folder / "debug" / "busy.debug"
        for path in (self.program, self.debug_file):
            path.parent.mkdir(parents=True)
        whole = builds.native("busy.cpp", "busy", *flags)
        builds.run("objcopy", "--only-keep-debug", whole, self.debug_file)
        builds.run("objcopy", "--strip-all", f"--add-gnu-debuglink={self.debug_file}", whole, self.program)
        self.build_id = "".join(re.findall(r"Build ID: (\w+)", builds.run("readelf", "-n", whole)))


@pytest.fixture
def stripped(tmp_path):
    return Stripped(tmp_path)


@pytest.fixture
def symbol_server(tmp_path):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            server.requests.append(self.path)

    folder = tmp_path / "served"
    folder.mkdir()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        server.requests, server.folder = [], folder
        server.option = f"--symbol-server=http://127.0.0.1:{server.server_port}/symbols"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def publish(server, build_id, debug_file):
    folder = server.folder / "symbols" / "_.debug" / f"elf-buildid-sym-{build_id}"
    folder.mkdir(parents=True)
    shutil.copy(debug_file, folder / "_.debug")


def is_symbolized(target, *options, **how):
    result = profile(target, *options, seconds=0.2, **how)
    result.assert_share(reaches_entry, 1)
    assert result.under(*HOT) or result.count(lambda stack: stack[-1] == "[busy]") > 0.9 * result.total
    return result.under(*HOT) > 0.9 * result.total


def test_process_that_is_not_dotnet(targets):
    target = targets.start(builds.native("busy.cpp", "busy"))
    result = profile(target, seconds=0.5)
    assert "is not a .NET process" in result.messages
    assert result.matching(r"^_start;.*;main;engine::Wheel<long>::turn") > 0.9 * result.total
    assert profile(target, "--raw-names", seconds=0.2).matching(r"Wheel<long>::turn\(long\)")


def test_exec_into_dotnet(targets):
    target = targets.start(builds.native("busy.cpp", "busy"), builds.dotnet("8"), builds.csharp("Workloads"), "split")
    process = begin(target, "--by", "service", seconds=600)
    wait_for_sampling(process)
    target.wait_for_work(0.5)
    target.tell("go")
    wait_for_map(process)
    target.wait_for_work(1.5)
    result = interrupt(process)
    assert result.matching("^busy;.*Wheel") and result.matching(r"^Workloads;.*;Workloads\.Seventy")
    assert "ran another program" in result.messages and "switched on" in result.messages
    assert result.summary["truncated"] < 0.01 * result.total and target.name_files() == []


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)], ids=["build id", "checksum"])
@pytest.mark.parametrize("place", [".", ".debug"])
def test_debug_link(targets, tmp_path, flags, place):
    ours, other = Stripped(tmp_path / "ours", *flags), Stripped(tmp_path / "other", "-O1", *flags)
    target = targets.start(ours.program)
    folder = ours.program.parent / place
    folder.mkdir(exist_ok=True)
    assert not is_symbolized(target)
    shutil.copy(other.debug_file, folder)
    assert not is_symbolized(target)
    shutil.copy(ours.debug_file, folder)
    assert is_symbolized(target)


def test_build_id_inside_the_targets_root(targets, stripped, tmp_path):
    folder = tmp_path / "system" / ".build-id" / stripped.build_id[:2]
    folder.mkdir(parents=True)
    shutil.copy(stripped.debug_file, folder / f"{stripped.build_id[2:]}.debug")
    (tmp_path / "upper" / "debug").mkdir(parents=True)
    script = (f"mount -t overlay -o lowerdir={tmp_path}/upper:/usr/lib none /usr/lib && "
              f"mount --bind {tmp_path}/system /usr/lib/debug && exec {stripped.program}")
    assert is_symbolized(targets.start("unshare", "-m", "sh", "-c", script))


def test_debuginfod(targets, stripped, tmp_path):
    port = programs.free_port()
    url = f"http://127.0.0.1:{port}"
    server = targets.start("debuginfod", "-p", port, "-d", ":memory:", "-F", stripped.debug_file.parent, is_ready=False)

    def is_served():
        try:
            return urllib.request.urlopen(f"{url}/buildid/{stripped.build_id}/debuginfo").read()
        except OSError:
            return False

    wait_until(is_served, "debuginfod has indexed the file")
    target = targets.start(stripped.program)
    cache = {"DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache")}
    assert not is_symbolized(target, env=cache)
    assert is_symbolized(target, env={**cache, "DEBUGINFOD_URLS": url})
    server.process.kill()
    assert is_symbolized(target, env={**cache, "DEBUGINFOD_URLS": url})


def test_symbol_server_is_asked_once(targets, stripped, symbol_server, tmp_path):
    publish(symbol_server, stripped.build_id, stripped.debug_file)
    target = targets.start(stripped.program)
    cache = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    for _ in range(2):
        assert is_symbolized(target, symbol_server.option, env=cache)
    assert [path for path in symbol_server.requests if stripped.build_id in path] == [
        f"/symbols/_.debug/elf-buildid-sym-{stripped.build_id}/_.debug"]


def test_symbol_server_that_is_wrong_or_down(targets, stripped, symbol_server, tmp_path):
    publish(symbol_server, stripped.build_id, Stripped(tmp_path / "other", "-O1").debug_file)
    target = targets.start(stripped.program)
    cache = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    result = profile(target, symbol_server.option, seconds=0.2, env=cache)
    assert "not of that build" in result.messages and not result.under(*HOT)
    assert not list((tmp_path / "cache/dnprof/symbols").iterdir())
    result = profile(target, f"--symbol-server=http://127.0.0.1:{programs.free_port()}", seconds=0.2, env=cache)
    assert result.messages.count("the symbol server gave no symbols") == 1 and result.under("[busy]")


def test_no_network_library_is_loaded_unasked(targets, stripped):
    result = profile(targets.start(stripped.program), seconds=0.2, env={"LD_DEBUG": "files"})
    assert "file=libbpf" in result.messages and not re.search("libcurl|libdebuginfod", result.messages)


def test_a_thread_that_has_not_run_yet_is_at_its_entry(targets):
    result = profile(targets.start(builds.native("births.c", "births")), seconds=1, hz=1999)
    newborn = [stack for stack in result.stacks if any("ret_from_fork" in frame for frame in stack)]
    assert newborn and all(reaches_entry(stack) and stack[1].endswith("_[k]") for stack in newborn), newborn
    parents = [stack for stack in result.stacks if "kernel_clone_[k]" in stack]
    assert parents and all(stack[0] == "_start" and "main" in stack for stack in parents), parents
