"""The jobs of a run, and the client that submits them through every fault."""

import threading
from contextlib import suppress
from dataclasses import dataclass

import httpx2

MOST_ATTEMPTS = 4  # the first, two retries and the fallback model's
LEAST_PER_CALL = 10_000  # micro-dollars: the full output limit, at which the meter bills
TRIES, SECONDS_PER_TRY, SECONDS_BETWEEN_TRIES = 400, 1.5, 0.2


@dataclass(frozen=True)
class Order:
    name: str
    fan: int = 3
    shape: str = "parallel"
    reject: int = 0
    bad_plan: bool = False
    priority: str = "normal"
    max_micro_usd: int | None = None
    max_tokens: int | None = None

    @property
    def capped(self):
        return bool(self.max_micro_usd or self.max_tokens)

    @property
    def calls(self):
        """What the job buys when nothing goes wrong and money is no object."""
        attempts = min(self.reject + 1, MOST_ATTEMPTS)
        return 1 + self.bad_plan + 2 * self.fan * attempts + (self.fan > 1)

    @property
    def request(self):
        tag = f"job={self.name} fan={self.fan} shape={self.shape} reject={self.reject}"
        budget = {"max_total_tokens": self.max_tokens} if self.max_tokens else {}
        if self.max_micro_usd:
            budget["max_cost_usd"] = self.max_micro_usd / 1_000_000
        return {
            "task": f"Review the figures. [[{tag}{' badplan=cycle' * self.bad_plan}]]",
            "priority": self.priority,
            "budget": budget,
            "idempotency_key": self.name,
        }


def draw_orders(random, count):
    """Every fifth job has a cap of its own that cannot pay for all of it."""
    return [_draw(random, f"j{n}", capped=n % 5 == 4) for n in range(count)]


def _draw(random, name, *, capped):
    if capped:
        share, shape = random.uniform(0.5, 0.9), random.choice(["parallel", "chain"])
        calls = share * Order(name, fan=4).calls
        if random.random() < 0.25:
            return Order(name, 4, shape, max_tokens=int(calls * 1300))
        return Order(name, 4, shape, max_micro_usd=int(calls * LEAST_PER_CALL))
    if random.random() < 0.04:
        return Order(name, fan=1, reject=MOST_ATTEMPTS)
    return Order(
        name,
        fan=random.choice([1, 2, 3, 3, 4]),
        shape=random.choice(["parallel", "parallel", "chain", "diamond", "skew"]),
        reject=random.choices([0, 1, MOST_ATTEMPTS - 1], [15, 4, 1])[0],
        bad_plan=random.random() < 0.05,
        priority=random.choices(["high", "normal", "low"], [1, 8, 1])[0],
    )


class Submitter:
    """Sends each order, once it is let through, until the API acknowledges it."""

    def __init__(self, url, orders):
        self.ids = {}  # of acknowledged jobs, by name
        self.resent = 0
        self.refusals = []
        self._orders = orders
        self._allowed = 0
        self._http = httpx2.Client(base_url=url, timeout=SECONDS_PER_TRY, trust_env=False)
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()
        self._http.close()

    def allow(self, count):
        """Let the first `count` orders through."""
        self._allowed = count

    def _run(self):
        for number, order in enumerate(self._orders):
            while not self._stopped.wait(0.02) and number >= self._allowed:
                pass
            if self._stopped.is_set() or not self._submit(order):
                return

    def _submit(self, order):
        for _ in range(TRIES):
            with suppress(httpx2.TransportError):
                response = self._http.post("/v1/jobs", json=order.request)
                if response.is_success:
                    self.ids[order.name] = response.json()["id"]
                    return True
                if response.status_code != 503:
                    self.refusals.append(f"{order.name} got {response.status_code}.")
            self.resent += 1
            if self._stopped.wait(SECONDS_BETWEEN_TRIES):
                break
        return False
