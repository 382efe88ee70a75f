"""Writes forecasts and advice to nodes, so that no old or doubtful number ever looks current."""

import asyncio
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from asyncua import ua
from asyncua.ua.status_codes import StatusCodes

from tagcast.adapters.base import Health, Outlet, Wiring
from tagcast.adapters.opcua.explain import explain_status
from tagcast.adapters.opcua.nodes import Variable, find_targets
from tagcast.adapters.opcua.queues import NOTHING, Indication, Message, OutputQueue, until_due
from tagcast.adapters.opcua.session import Session
from tagcast.adapters.opcua.values import BAD, NOT_GOOD, code_of, encode, wrap
from tagcast.config.tags import Output
from tagcast.events import STATUSES, Advice, Forecast
from tagcast.reasons import Reason
from tagcast.reasons.connections import OutputProblem

RETRY = 3.0  # seconds between looks for a node that is missing or refuses
_GOOD, _UNCERTAIN, _BAD = range(3)
_NOT_CURRENT = ua.StatusCode(ua.UInt32(StatusCodes.BadNoData))
_CANNOT_MARK = Reason(OutputProblem.CANNOT_MARK)


def _numbers_of(message: Message) -> tuple[float | None, ...]:
    """In the order of `node`, `lower_node`, `upper_node` and `off_spec_node`."""
    if isinstance(message, Forecast):
        return message.value, message.lower, message.upper, message.off_spec
    return (message.advised,) if isinstance(message, Advice) else (message.value,)


@dataclass(eq=False)
class _Slot:
    """One outlet, and what its nodes are to show."""

    output: Output
    queue: OutputQueue
    status: int = _BAD
    status_shown: int | None = None


class Writer:
    """Writes the outputs of one session. Each step is one call for all outlets that are due."""

    def __init__(self, session: Session, wiring: Wiring, health: Health) -> None:
        self._session = session
        self._health = health
        self._data_clock = wiring.data_clock
        self._slots: dict[Outlet, _Slot] = {}
        self._retired: list[_Slot] = []  # dropped from the config, and still to be marked
        self._posted = asyncio.Event()
        self._targets: dict[str, Variable] = {}
        self._suspect: set[str] = set()  # to be looked up, for the first time or again
        self._looked = -math.inf
        self._marked: set[str] = set()  # a Bad status was tried since the last number
        self._unmarkable: set[str] = set()
        self._stop_by: float | None = None
        self.rewire(wiring.outlets)

    def rewire(self, outlets: Sequence[Outlet]) -> None:
        """Outlets that stay the same keep what they show."""
        old, self._slots = self._slots, {}
        for outlet in dict.fromkeys(outlets):
            if outlet not in old:
                self._suspect.update(outlet.output.nodes)
                self._looked = -math.inf
            self._slots[outlet] = (
                old.pop(outlet) if outlet in old else _Slot(outlet.output, OutputQueue(self._data_clock))
            )
        self._retired += old.values()
        self._posted.set()

    def post(self, outlet: Outlet, message: Message) -> None:
        if outlet not in self._slots or not self._slots[outlet].queue.put(message):
            self._health.counts["dropped"] += 1
        self._posted.set()

    async def start(self) -> None:
        """Whatever the nodes hold is from before this session, so they start as not current."""
        await self._look_again()

    async def run(self) -> None:
        """Write until `stop`; then, under the data clock, what still waits; then mark every output as not current."""
        while self._stop_by is None:
            if not self._retired and self._looked > -math.inf:
                await until_due((slot.queue for slot in self._slots.values()), self._posted, RETRY)
            await self._retire()
            if time.monotonic() - self._looked >= RETRY:
                await self._look_again()
            await self._show_due()
        while self._data_clock and self.waiting() and time.monotonic() < self._stop_by:
            await self._show_due()
        await self._withdraw([*self._retired, *self._slots.values()])

    async def _withdraw(self, slots: list[_Slot]) -> None:
        for slot in slots:
            slot.queue.shown, slot.status_shown = NOTHING, None
            self._marked.difference_update(slot.output.nodes)
        await self._show(slots)

    async def _retire(self) -> None:
        slots = self._retired.copy()
        if slots:
            await self._withdraw(slots)
            del self._retired[: len(slots)]
            kept = {node for slot in self._slots.values() for node in slot.output.nodes}
            for address in {node for slot in slots for node in slot.output.nodes} - kept:
                self._suspect.discard(address)
                self._unmarkable.discard(address)
                self._health.problems.pop(address, None)

    def stop(self) -> None:
        self._stop_by = time.monotonic() + self._session.timeout
        self._posted.set()

    def waiting(self) -> int:
        return sum(len(slot.queue.waiting) for slot in self._slots.values())

    async def _look_again(self) -> None:
        """Learn anew what each troubled node is, and give those that exist another try."""
        found, self._looked = set(), time.monotonic()
        if not self._suspect:
            return
        booleans = [slot.output.sample_due_node for slot in self._slots.values()]
        chances = [slot.output.off_spec_node for slot in self._slots.values()]
        for address, target in (await find_targets(self._session, sorted(self._suspect), booleans, chances)).items():
            known = self._targets.pop(address, None)
            if isinstance(target, str):
                self._health.problems[address] = Reason(OutputProblem.UNWRITABLE, detail=target)
                continue
            self._targets[address] = target
            self._suspect.discard(address)
            if known is None:
                self._health.problems.pop(address, None)
            found.add(address)
        self._marked -= found
        await self._show([slot for slot in self._slots.values() if found.intersection(slot.output.nodes)])

    async def _show_due(self) -> None:
        due = [slot for slot in self._slots.values() if slot.queue.due()]
        for slot in due:
            had_message = bool(slot.queue.waiting)
            if slot.queue.take() is NOTHING and had_message:
                self._health.counts["expired"] += 1
        await self._show(due)

    async def _show(self, slots: list[_Slot]) -> None:
        """A status that gets worse is written before the numbers, and one that gets better after them."""
        for slot in slots:
            slot.status = self._status_for(slot)
        worse = [slot for slot in slots if slot.status > (slot.status_shown or _GOOD)]
        await self._write_status(worse)
        for slot in slots:
            # An uncertain number needs a status node known not to say good, and a slow server may outlast a value.
            if (slot.status == _UNCERTAIN and not slot.status_shown) or not slot.queue.shown.current():
                slot.status = _BAD
        numbers = {address: number for slot in slots for address, number in self._numbers(slot).items()}
        self._marked -= numbers.keys()
        refused = await self._write(numbers)
        keep = set(numbers)
        for slot in slots:
            if refused.intersection(slot.output.number_nodes):
                slot.status = _BAD
                keep.difference_update(slot.output.number_nodes)
        await self._write_status([slot for slot in slots if slot.status == _BAD and slot.status_shown != _BAD])
        await self._mark(slots, keep)
        await self._write_status([slot for slot in slots if slot not in worse])
        await self._write_sample_due(slots)

    def _status_for(self, slot: _Slot) -> int:
        message = slot.queue.shown.current()
        if message is None:
            return _BAD
        value = _numbers_of(message)[0]
        usable = value is not None and (slot.output.node is None or self._fits(slot.output.node, value))
        if not usable:
            return _BAD
        return _GOOD if isinstance(message, Indication) else STATUSES.index(message.status)

    def _numbers(self, slot: _Slot) -> dict[str, float]:
        message, output = slot.queue.shown.message, slot.output
        if message is None or slot.status == _BAD:
            return {}
        nodes = output.node, output.lower_node, output.upper_node, output.off_spec_node
        pairs = zip(nodes, _numbers_of(message), strict=False)
        return {
            address: value for address, value in pairs if address and value is not None and self._fits(address, value)
        }

    def _fits(self, address: str, number: float) -> bool:
        if address not in self._targets:
            return False
        try:
            encode(number, self._targets[address].kind)
        except ValueError as error:
            self._health.problems[address] = Reason(OutputProblem.DOES_NOT_FIT, detail=str(error))
            return False
        return True

    async def _write(self, numbers: dict[str, float]) -> set[str]:
        """Returns the addresses that refused."""
        values = [(self._targets[a].node, encode(number, self._targets[a].kind)) for a, number in numbers.items()]
        refused = set()
        for address, code in zip(numbers, await self._session.write(values), strict=True):
            if not note_write(self._health, address, code):
                refused.add(address)
            elif address in self._unmarkable:
                self._health.problems[address] = _CANNOT_MARK
        self._suspect |= refused
        return refused

    async def _write_status(self, slots: Sequence[_Slot]) -> None:
        by_address = {a: slot for slot in slots if (a := slot.output.status_node) and a in self._targets}
        for slot in slots:
            slot.status_shown = None
        refused = await self._write({address: slot.status for address, slot in by_address.items()})
        for address in by_address.keys() - refused:
            by_address[address].status_shown = by_address[address].status

    async def _write_sample_due(self, slots: Sequence[_Slot]) -> None:
        """It is false while there is no current forecast."""
        due: dict[str, float] = {}
        for slot in slots:
            message, address = slot.queue.shown.current(), slot.output.sample_due_node
            if address and address in self._targets:
                due[address] = int(isinstance(message, Forecast) and message.sample_due)
        if due:
            await self._write(due)

    async def _mark(self, slots: Sequence[_Slot], keep: set[str]) -> None:
        """Show that the number nodes of `slots`, but for those in `keep`, hold nothing current."""
        fail_values: dict[str, float] = {}
        by_status: dict[str, _Slot] = {}
        for slot in slots:
            fail_value = slot.output.fail_value
            for address in slot.output.number_nodes:
                if address in keep or address in self._marked or address not in self._targets:
                    continue
                if fail_value is not None and self._fits(address, fail_value):
                    fail_values[address] = fail_value
                else:
                    by_status[address] = slot
        # That a mark lands does not mend the number that failed.
        failed = {address for slot in slots if slot.queue.shown.message for address in slot.output.number_nodes}
        earlier = {a: self._health.problems[a] for a in failed if a in fail_values and a in self._health.problems}
        refused = await self._write(fail_values)
        self._health.problems |= {address: earlier[address] for address in earlier.keys() - refused}
        for address, took in zip(by_status, await self._set_bad_status(list(by_status)), strict=True):
            self._marked.add(address)
            if took or by_status[address].output.status_node:
                self._unmarkable.discard(address)
                if self._health.problems.get(address) == _CANNOT_MARK:
                    del self._health.problems[address]
            else:
                self._unmarkable.add(address)
                self._health.problems.setdefault(address, _CANNOT_MARK)

    async def _set_bad_status(self, addresses: list[str]) -> list[bool]:
        """Each node keeps its own number, because some servers answer Good, take the number and drop the status."""
        nodes = [self._targets[address].node for address in addresses]
        marks = [ua.DataValue(data.Value, _NOT_CURRENT) for data in await self._session.read(nodes)]
        codes = await self._session.write(list(zip(nodes, marks, strict=True)))
        took = []
        for address, code, data in zip(addresses, codes, await self._session.read(nodes), strict=True):
            never = code == StatusCodes.BadWriteNotSupported
            took.append(bool(code_of(data.StatusCode) & BAD) and not never)
            if code & NOT_GOOD and not (never or took[-1]):  # the refusal may pass
                self._suspect.add(address)
        return took


def note_write(health: Health, address: str, code: int) -> bool:
    """Record how a write went. True if it landed."""
    if code & NOT_GOOD:
        health.counts["refused"] += 1
        health.problems[address] = Reason(OutputProblem.WRITE_REFUSED, detail=explain_status(code))
        return False
    health.counts["written"] += 1
    health.problems.pop(address, None)
    return True


class Heartbeat:
    """Writes a count that shows tagcast to be alive. It goes on rising across reconnects."""

    def __init__(self, address: str, period: float, health: Health) -> None:
        self._address = address
        self._period = period
        self._health = health
        self._count = 0

    async def run(self, session: Session) -> None:
        while True:
            target = (await find_targets(session, [self._address], booleans=[self._address]))[self._address]
            if isinstance(target, str):
                self._health.problems[self._address] = Reason(OutputProblem.UNWRITABLE, detail=target)
            else:
                while await self._beat(session, target):
                    await asyncio.sleep(self._period)
            await asyncio.sleep(min(self._period, RETRY))

    async def _beat(self, session: Session, target: Variable) -> bool:
        self._count += 1
        (code,) = await session.write([(target.node, encode(wrap(self._count, target.kind), target.kind))])
        return note_write(self._health, self._address, code)
