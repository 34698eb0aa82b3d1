"""Runs Store, the service on real libraries, and knows which route each of its handlers serves."""
import time

from harness import builds, programs, publishing

GRPC_CHECK = "POST /Stock/Check"
# For each request: its endpoint, the methods that call Work.Burn for it, and the requests that it makes to the service.
ROUTES = {
    "/products/7": ("GET /products/{id}", ["Store.ShopController.Get"]),
    "/search/get 1": ("GET /search/{text}", ["Store.SearchHandler.Handle"]),
    "/price/7": ("GET /price/{id}", ["Store.Pricing.Price"]),
    "/quote/7": ("GET /quote/{id}", ["Store.Quotes.GetAsync"]),
    "/stock/7": ("GET /stock/{id}", ["Store.Warehouse.CountAsync"]),
    "/checkout/7": ("GET /checkout/{id}", ["Store.Quotes.GetAsync", "Store.Warehouse.CountAsync", "Store.Pricing.Price"]),
}
INNER_ROUTES = {"Store.ShopController.Get": "GET /products/{id}", "Store.StockService.Check": GRPC_CHECK}
HANDLERS = ["Store.ShopController.Get", "Store.ShopController.Checkout", "Store.SearchHandler.Handle",
            "Store.OrderHandler.Handle", "Store.StockService.Check"]


def start(targets, version):
    port = programs.free_port_pair()
    command = [builds.dotnet(version), publishing.by_sdk("Store") / "Store.dll", port]
    return targets.start(*command, env={"DOTNET_ROLL_FORWARD": "Major"}), port


def load(targets, port, paths, folder):
    """The requests go round the paths."""
    script = folder / "mix.lua"
    listed = ", ".join(f'"{path.replace(" ", "%20")}"' for path in paths)
    script.write_text(f"paths, turn = {{{listed}}}, 0\n"
                      "function request() turn = turn + 1; return wrk.format(nil, paths[turn % #paths + 1]) end\n")
    return targets.start("wrk", "-t1", "-c16", "-d1800s", "-s", script, f"http://127.0.0.1:{port}", is_ready=False)


def wait_until_warm(target, seconds=180):
    """Until the thread that promotes hot methods uses under 2% of a core. Its work belongs to no request."""
    def ticks():
        fields = [stat.rpartition(") ")[2].split() for stat in target.of_each_thread("stat") if ".NET Tiered" in stat]
        return sum(int(each[11]) + int(each[12]) for each in fields)

    for _ in range(seconds // 3):
        before = ticks()
        time.sleep(3)
        if ticks() - before < 6:
            return
