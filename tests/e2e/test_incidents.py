"""Each planted incident of Incidents.cs leads to its answer in at most two commands at a terminal, as docs/guide.md has
them for its symptom. A second command is the one that the first suggests, or the guide's next."""
import re
import time

import pytest

from harness import programs, store
from harness.locks import Orders, orders_command
from harness.targets import wait_until
from harness.terminal import Screen

BRIEFLY = "--seconds", "1s"
CHEAP_ROUTES = ["/api/orders/1", "/api/customers/1", "/cart", "/search", "/stock"]
OWN_CODE = "in the app's own code"
WAITS = "Waits, by the app's method"


@pytest.fixture
def at(tmp_path):
    def run(orders, command, *options, **how):
        return Screen(tmp_path, command, "-p", orders.target.pid, *options, **how)

    return run


def busy(orders, *loads):
    for path, connections in loads:
        orders.get(path)
        orders.load(path, connections)
    orders.target.wait_for_work(0.7)
    return orders


def test_1_an_endpoint_makes_a_shared_helper_hot(targets, tmp_path, at):
    orders = Orders(targets, "10", has_downstream=True)
    programs.load(targets, orders.port, [*CHEAP_ROUTES, "/api/invoices/1"], tmp_path, 4)
    orders.target.wait_for_work(2)
    screen = at(orders, "profile", *BRIEFLY, "--hz", 499)
    assert next(row for row in screen.rows("Endpoints") if "GET" in row).endswith("GET /api/invoices/{id}")
    assert any(row.endswith(" Acme.Signer.Digest") for row in screen.rows("Hottest by self"))


def test_2_requests_queue_at_a_gate(targets, at):
    orders = Orders(targets, "11", has_downstream=True)
    orders.get("/quote")
    orders.load("/quote", 16)
    screen = at(orders, "profile", *BRIEFLY, "--event", "wall,await")
    share = re.search(r"(\d+)% of the time that requests await", screen.finding("Acme.PricingClient.QuoteAsync")[0])
    assert 68 <= int(share[1]) <= 82
    waits = screen.follow("semaphore").rows(WAITS)
    assert [row.split("% ")[1] for row in waits[:2]] == ["Acme.PricingClient.QuoteAsync: SemaphoreSlim",
                                                         "Acme.PricingClient.GetAsync: socket"]


@pytest.mark.parametrize("version, culprit", [("9", "in Acme.LegacyBridge.GetPrice"), ("10", "for GET /legacy")])
def test_3a_the_pool_starves(targets, at, version, culprit):
    """From .NET 10 on, the JIT inlines GetPrice into the code that is generated to call the handler."""
    orders = Orders(targets, version, has_downstream=True)
    orders.get("/legacy")
    orders.load("/legacy", 64)
    screen = at(orders, "profile", *BRIEFLY, "--event", "wall,await")
    assert screen.finding("threads of the pool are blocked")[0].endswith(f"{culprit}.")
    assert re.search(r"\d+ blocked \(event\) .*GET /legacy", screen.follow("of the pool").text)


def test_3b_and_3c_a_convoy_and_a_deadlock(targets, at):
    orders = Orders(targets, "10")
    orders.get("/ledger/read")
    orders.load("/ledger/read", 8)
    orders.load("/ledger/audit", 1)
    wait_until(lambda: orders.contentions() > 10, "readers wait")
    second = at(orders, "profile", *BRIEFLY, "--event", "wall,await").follow("a lock.*Acme.Ledger.Read", *BRIEFLY)
    assert second.finding("its holder is in Acme.Ledger.Audit") and "Reporter" not in second.text

    orders.get("/deadlock")
    text = wait_until(lambda: "Deadlock" in (text := at(orders, "dump").text) and text, "both want the other's lock")
    assert text.startswith("Deadlock") and re.findall(r" in (Acme\.Bank\.\w+) waits", text)[:2] in (
        ["Acme.Bank.Debit", "Acme.Bank.Credit"], ["Acme.Bank.Credit", "Acme.Bank.Debit"])


def test_4_a_storm_of_exceptions(targets, at):
    screen = at(busy(Orders(targets, "9"), ("/validate", 2)), "profile", *BRIEFLY, "--hz", 499)
    second = screen.follow("Exceptions take.*Acme.Validator.ParseQuantity", *BRIEFLY)
    types = [re.search(r"([\d.]+)% (\S+)$", row).groups() for row in second.rows("Hottest by self")]
    assert [(round(float(share)), name) for share, name in types] == [
        (91, "System.FormatException"), (9, "System.Collections.Generic.KeyNotFoundException")]


def test_5_large_arrays_force_collections(targets, at):
    orders = Orders(targets, "10")
    orders.get("/admin/ballast")
    screen = at(busy(orders, ("/export", 2), ("/tiny", 2)), "profile", *BRIEFLY, "--hz", 499)
    second = screen.follow("The collector takes", *BRIEFLY)
    assert re.search(r"gen2[^:]*, large allocations: .* by Acme.Exporter.Render", second.text)
    assert all(sentence.endswith(" Acme.Exporter.Render.") for sentence, _ in second.findings)


def test_6_a_spike(targets, at):
    orders = Orders(targets, "11")
    orders.get("/admin/on/often")
    orders.get("/admin/on/spike")
    screen = at(orders, "profile", "--seconds", 4.2)
    assert screen.finding("A spike of .* in Acme.PriceIndex.Rebuild")
    assert screen.follow("A spike").rows("Hottest by self")[0].endswith(" Acme.PriceIndex.Rebuild")


def test_7a_subscribers_of_a_static_event_leak(targets, at):
    orders = Orders(targets, "10")
    orders.load("/session", 1)
    wait_until(lambda: int(orders.get("/session")) > 3000, "it has leaked")
    screen = at(orders, "heap")
    assert screen.finding("The subscribers of the event Acme.Bus.Changed")
    assert screen.rows("The app's own types")[0].endswith(" Acme.SessionTracker")


def test_8_a_release_is_slower(targets, tmp_path, at):
    """The first profile was taken before the incident."""
    for release in (False, True):
        orders = busy(Orders(targets, "9", has_downstream=True, is_second_release=release), ("/search", 4))
        at(orders, "profile", *BRIEFLY, "--hz", 999, "-o", f"{release:d}.pb.gz")
        targets.end_all()
    grown = Screen(tmp_path, "diff", "0.pb.gz", "1.pb.gz").rows(f"Grew by total time, {OWN_CODE}")
    changes = {row.split()[-1]: float(row.split()[2].rstrip("%")) for row in grown if "~" not in row}
    assert changes["Acme.Catalog.Normalize"] > 0.6 * max(changes.values()) and not re.search(r"lambda#", str(grown))


def test_9_a_slow_instruction_in_inlined_code(targets, at):
    orders = busy(Orders(targets, "10"), ("/score", 2))
    second = at(orders, "profile", *BRIEFLY, "--hz", 499).follow("by itself: Acme.Scoring.Rank", *BRIEFLY)
    line = 1 + orders_command("10")[1].with_suffix(".cs").read_text().split("x = Mix(x, seed)")[0].count("\n")
    assert next(row for row in second.rows("Hottest by self") if "Acme" in row).endswith(f"(Incidents.cs:{line})")


def test_10_a_slow_start(tmp_path):
    screen = Screen(tmp_path, "profile", "--event", "wall", "--hz", 499, "--top", 5, "--", *orders_command("10"),
                    "startup", programs.free_port())
    assert {"Acme.Warmup.ScanPlugins", "Acme.Warmup.CompileRules", "Acme.Warmup.ReadSecrets"} <= {
        row.split()[-1] for row in screen.rows(OWN_CODE)}
    assert re.search(r" (3[89]|4\d)\d\.\d ms .* Acme.Warmup.ReadSecrets: sleep", screen.text)


def test_11_a_job_in_ci_has_become_slower(tmp_path):
    """The first profile was taken before the incident."""
    for release in (False, True):
        Screen(tmp_path, "profile", "--hz", 499, "-o", f"{release:d}.pb.gz", "--", *orders_command("10", release),
               "bench")
    screen = Screen(tmp_path, "diff", "0.pb.gz", "1.pb.gz", "--fail-above", 20, status=3)
    assert any(row.endswith(" Acme.Catalog.Normalize") for row in screen.rows(f"Grew by total time, {OWN_CODE}")[:3])
    Screen(tmp_path, "diff", "1.pb.gz", "0.pb.gz", "--fail-above", 20)


def test_a_healthy_service_has_no_finding(targets, tmp_path, at):
    """Without tiers it is warm at once."""
    orders = Orders(targets, "10", has_downstream=True, env={"DOTNET_TieredCompilation": "0"})
    programs.load(targets, orders.port, CHEAP_ROUTES, tmp_path, 4)
    orders.target.wait_for_work(2)
    screen = at(orders, "profile", *BRIEFLY, "--event", "cpu,wall,await,lock,gc,exception")
    assert screen.findings == [] and "Acme.Signer.Digest" in screen.text


@pytest.mark.matrix
def test_a_service_on_real_libraries_has_its_own_rows_and_no_finding(targets, tmp_path):
    target, port = store.start(targets, "10")
    programs.load(targets, port, list(store.ROUTES), tmp_path)
    time.sleep(5)
    store.wait_until_warm(target)
    # Polly has under 1% of the samples, and about the tenth row.
    screen = Screen(tmp_path, "profile", "-p", target.pid, "--seconds", 5, "--hz", 299, "--format", "text", "--top", 20)
    assert screen.findings == []
    assert len(own := screen.rows(OWN_CODE)) > 10 and all(" Store." in row for row in own)
    packages = {row.split()[-1] for row in screen.rows("Packages")}
    assert {"Polly.Core", "Grpc.Net.Client", "Serilog.AspNetCore"} <= packages
