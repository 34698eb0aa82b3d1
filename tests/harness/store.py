"""Runs Store, the service on real libraries, and knows which route each of its handlers serves."""
import time

from harness import builds, programs, publishing

ROUTES = {"/products/7": "GET /products/{id}", "/search/get 1": "GET /search/{text}", "/price/7": "GET /price/{id}",
          "/quote/7": "GET /quote/{id}", "/stock/7": "GET /stock/{id}", "/checkout/7": "GET /checkout/{id}"}
# Some of those make requests to the service itself, which end in these methods.
INNER_ROUTES = {"Store.ShopController.Get": "GET /products/{id}", "Store.StockService.Check": "POST /Stock/Check"}
HANDLERS = ["Store.ShopController.Get", "Store.ShopController.Checkout", "Store.SearchHandler.Handle",
            "Store.OrderHandler.Handle", "Store.StockService.Check"]


def start(targets, version, env=None):
    port = programs.free_port_pair()
    command = [builds.dotnet(version), publishing.by_sdk("Store") / "Store.dll", port]
    return targets.start(*command, env={"DOTNET_ROLL_FORWARD": "Major", **(env or {})}), port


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
