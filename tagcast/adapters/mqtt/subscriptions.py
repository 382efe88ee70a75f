"""The topics that one connection has asked a broker for."""

from collections.abc import Callable, Mapping, Sequence

import paho.mqtt.client as paho
from paho.mqtt.reasoncodes import ReasonCode

from tagcast.reasons import Reason
from tagcast.reasons.connections import TagProblem

_RETRY_SECONDS = 10.0
_TOPICS_PER_REQUEST = 8  # AWS IoT Core takes no more


class Subscriptions:
    """Tells of each topic's answer, with the reason if it was denied, and then that `all_answered`."""

    def __init__(
        self, client: paho.Client, answered: Callable[[str, Reason | None], None], all_answered: Callable[[], None]
    ) -> None:
        self._client, self._answered, self._all_answered = client, answered, all_answered
        self._asked: dict[int | None, dict[str, int]] = {}  # by request: its topics, each with its QoS
        self._denied: dict[str, int] = {}
        self._next_retry = 0.0  # by the monotonic clock

    @property
    def is_waiting(self) -> bool:
        return bool(self._asked)

    def ask(self, topics: Mapping[str, int]) -> None:
        """For these topics, each at its QoS."""
        wanted = list(topics.items())
        for start in range(0, len(wanted), _TOPICS_PER_REQUEST):
            batch = wanted[start : start + _TOPICS_PER_REQUEST]
            self._asked[self._client.subscribe(batch)[1]] = dict(batch)
        if not self._asked:
            self._all_answered()

    def drop(self, topic: str) -> None:
        self._denied.pop(topic, None)
        self._client.unsubscribe(topic)

    def retry_denied(self, now: float) -> None:
        """The broker's rights may have been changed meanwhile."""
        if self._denied and now >= self._next_retry:
            self._next_retry = now + _RETRY_SECONDS
            self.ask(self._denied)

    def take_answer(self, request: int, reasons: Sequence[ReasonCode]) -> None:
        for (topic, qos), reason in zip(self._asked.pop(request, {}).items(), reasons, strict=False):
            self._denied.pop(topic, None)
            if reason.is_failure:
                self._denied[topic] = qos
            self._answered(topic, Reason(TagProblem.SUBSCRIPTION_DENIED, detail=topic) if reason.is_failure else None)
        if not self._asked:
            self._all_answered()
