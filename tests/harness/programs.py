"""Real programs, started and brought up to speed."""
import contextlib
import socket
import time

from harness import builds
from harness.targets import wait_until

# A runtime puts off counting calls for as long as new methods are run, which in a compiler may be all the time.
PROMOTES_AT_ONCE = {"DOTNET_TC_CallCountingDelayMs": "0"}
POWERSHELL_SCRIPT = """
class Item { [string]$Name; [int]$Size; [int] Double() { return $this.Size * 2 } }
while ($true) {
    if (++$round -eq 55) { 'ready' }
    $items = 1..200 | ForEach-Object { [Item]@{ Name = "item$_"; Size = $_ * 7 % 31 } }
    $items | Where-Object { $_.Double() -gt 10 } | Sort-Object Size, Name | Group-Object Size | Out-String | Out-Null
    $items | ConvertTo-Json | ConvertFrom-Json | Measure-Object Size -Sum | Out-Null
    $items.Name -replace '\\d+', 'x' -match 'item' | Select-String 'x$' | Out-Null
}
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def free_port_pair():
    """The first of two that follow each other."""
    while True:
        port = free_port()
        with socket.socket() as probe, contextlib.suppress(OSError, OverflowError):
            probe.bind(("127.0.0.1", port + 1))
            return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def shop(targets, version, env=None, warm_up=3):
    return serve(targets, [builds.dotnet(version), builds.csharp("Shop", is_web=True)], env, warm_up)


def serve(targets, command, env=None, warm_up=3):
    port = free_port()
    target = targets.start(*command, port, env=env, is_ready=False)
    wait_until(lambda: is_listening(port), "the shop listens")
    targets.start("wrk", "-t1", "-c8", "-d1800s", f"http://127.0.0.1:{port}/checkout/ada?q=lamp", is_ready=False)
    time.sleep(warm_up)  # the runtime promotes hot methods by the clock, and never says that it has finished
    return target


def load(targets, port, paths, folder, connections=16):
    """The requests go round the paths."""
    script = folder / "mix.lua"
    listed = ", ".join(f'"{path.replace(" ", "%20")}"' for path in paths)
    script.write_text(f"paths, turn = {{{listed}}}, 0\n"
                      "function request() turn = turn + 1; return wrk.format(nil, paths[turn % #paths + 1]) end\n")
    return targets.start("wrk", "-t1", f"-c{connections}", "-d1800s", "-s", script, f"http://127.0.0.1:{port}",
                         is_ready=False)


def powershell(targets, _version=None, env=None):
    """It is ready once it has compiled its loop. Without a perf map, a dynamic method has no name until dnprof next
    reads its samples, and that tenth of a second would be too much of a short profile."""
    program = builds.only(builds.PACKAGES, "powershell/*/tools/*/any/unix/pwsh.dll")
    return targets.start(builds.dotnet("10"), program, "-NoProfile", "-NonInteractive", "-Command", POWERSHELL_SCRIPT,
                         env=env)


def large_source():
    classes = (f"""
        public record Row{i}(int Id, string Name, double[] Values);
        public static class Queries{i} {{
            public static async Task<string> Run(IEnumerable<Row{i}> rows) {{
                await Task.Yield();
                var groups = from row in rows where row.Id % {i + 2} == 0 orderby row.Name
                             group row by row.Name.Length into g
                             select new {{ g.Key, Sum = g.Sum(r => r.Values.Max()) }};
                return string.Join(",", groups.Select(g => g.Key switch {{ > {i} => $"{{g.Sum}}", _ => "-" }}));
            }}
        }}""" for i in range(8000))
    return "using System.Collections.Generic; using System.Linq; using System.Threading.Tasks;" + "".join(classes)


def compiler(targets, version, env=None):
    source = large_source()
    folder = builds.cached("Large", source, lambda folder: (folder / "Large.cs").write_text(source))
    target = targets.start(builds.dotnet(version), builds.compiler(version), "-nologo", "-target:library", "-optimize",
                           *builds.references("6"), f"-out:{folder}/Large.dll", folder / "Large.cs",
                           env={**PROMOTES_AT_ONCE, **(env or {})}, is_ready=False)
    target.wait_for_work(3)
    return target


def garnet(targets, version):
    port = free_port()
    server = builds.only(builds.PACKAGES, "garnet-server/*/tools/*/any/GarnetServer.dll")
    target = targets.start(builds.dotnet(version), server, "--bind", "127.0.0.1", "--port", port,
                           "--memory", "128m", "--index", "16m", env=PROMOTES_AT_ONCE, is_ready=False)
    wait_until(lambda: is_listening(port), "Garnet listens")
    targets.start("redis-benchmark", "-p", port, "-c", 4, "-P", 64, "-r", 5000, "-n", 50000, "-l", "--csv",
                  "-t", "set,get,incr,lpush,lpop,sadd,hset,zadd,mset", is_ready=False)
    target.wait_for_work(2)
    return target


def fsharp_compiler(targets, _version):
    source = "module Large\n" + "".join(f"""
type Shape{i} = Circle{i} of float | Box{i} of float * float
let area{i} = function Circle{i} r -> 3.14 * r * r | Box{i} (w, h) -> w * h
let total{i} shapes = async {{
    let! sizes = async {{ return shapes |> List.map area{i} |> List.filter (fun a -> a > {i}.0) }}
    return seq {{ for size in sizes do yield sprintf "%.1f" size }} |> String.concat ","
}}""" for i in range(2000))
    folder = builds.cached("Large", source, lambda folder: (folder / "Large.fs").write_text(source))
    tools = builds.sdk() / "FSharp"
    target = targets.start(builds.sdk().parents[1] / "dotnet", tools / "fsc.dll", "--nologo", "--optimize+",
                           "--noframework", "--targetprofile:netcore", "--target:library", *builds.references("6"),
                           f"-r:{tools}/FSharp.Core.dll", f"--out:{folder}/Large.dll", folder / "Large.fs",
                           env=PROMOTES_AT_ONCE, is_ready=False)
    target.wait_for_work(3)
    return target
