"""The names of types and of static fields, and the heap beside the rest of a process's memory."""
import re
import signal

import pytest

from harness import heap_types, profiles
from harness.targets import PROCESS_INFO, wait_until

pytestmark = pytest.mark.side_by_side

SERVER = {"DOTNET_gcServer": "1"}


@pytest.mark.parametrize("version, env", [("6", {}), ("8", {}), ("9", SERVER), ("10", {}), ("11", SERVER)])
def test_types_and_static_fields_are_named_in_every_snapshot(targets, version, env):
    target = heap_types.start(targets, version, env)
    target.ask("listen")
    for _ in range(2):
        heap_types.check(heap_types.snapshot(target), version)


@pytest.mark.parametrize("version", ["8", "11"])
def test_allocated_types_are_named_and_replayed(targets, version, tmp_path):
    target = heap_types.start(targets, version)
    process = profiles.start("profile", "--pid", target.pid, "--event", "alloc", "--seconds", 100, "--perf-map",
                             "never", "--record", tmp_path / "capture")
    wait_until(target.has_event_session, "the session is open")
    target.command(PROCESS_INFO)
    target.ask("allocate")
    process.send_signal(signal.SIGINT)
    status, folded, messages = profiles.wait(process)
    assert status == 0, messages
    leaves = {stack[-1] for stack in profiles.parse_folded(folded)}
    assert {"Depot.Types.Weigh.{closure#0}", "Depot.Types.Each<int>.{state machine}"} <= leaves
    assert profiles.output("report", tmp_path / "capture") == folded
    assert ";[Types] Depot.Types+<Each>d__" in profiles.output("report", "--raw-names", tmp_path / "capture")


@pytest.mark.parametrize("version, env", [("8", SERVER), ("10", {})])
def test_a_diff_counts_objects_and_shows_a_native_leak(targets, version, env, tmp_path):
    target, before, after = heap_types.start(targets, version, env), tmp_path / "a.pb.gz", tmp_path / "b.pb.gz"
    target.ask("managed 1000")
    profiles.output("heap", "--pid", target.pid, "-o", before)
    target.ask("managed 20000")
    target.ask("native 100")
    resident = int(re.search(r"VmRSS:\s+(\d+)", (target.proc / "status").read_text())[1]) / 1024
    _, _, messages = profiles.wait(profiles.start("heap", "--pid", target.pid, "-o", after))
    told = float(re.search(r"resident before the collection were (\S+) MB", messages)[1])
    assert told == pytest.approx(resident, abs=5)

    text = profiles.output("diff", before, after)
    assert re.search(r"\+468\.8 KB +21000 +\+20000  Depot\.Parcel\n", text)
    heap, native = re.search(r"resident .*: GC heap \S+ MB \((\S+)\), native \S+ MB \((\S+)\)", text).groups()
    assert float(heap) < 10 and 100 <= float(native) < 110

    own = profiles.output("report", after, "--format", "text").split("The app's own types")[1]
    names = re.findall(r"%  (.*)", own)
    assert names[0] == "Depot.Parcel[]" and "Depot.Load" in names and not any("System." in name for name in names)
